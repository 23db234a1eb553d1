from playwright.sync_api import expect
from support import as_file, blobs, train

MARKUP = "<script>rare</script>"


def test_both_reports_lead_with_auc_for_a_rare_class_and_keep_its_name_as_text(page, tmp_path):
    arrays = blobs(600, classes=10)
    arrays |= {name: (arrays[name] == 0).astype(int) for name in ("y_train", "y_test")}
    run = train(
        tmp_path / "run",
        *as_file(tmp_path, arrays),
        "method=fedavg",
        "federation.train_alone=auto",
        data={"classes": ["usual", MARKUP]},
    )
    page.set_viewport_size({"width": 380, "height": 700})
    for folder in (run.folder, run.folder / "sites" / "site-0"):
        page.goto((folder / "report.html").as_uri())
        expect(page.locator("#headline dt").first).to_have_text("AUC")
        expect(page.locator("#thresholds")).to_contain_text(f"The positive class is “{MARKUP}”")
        expect(page.locator("#calibration circle").first).to_be_visible()
        expect(page.locator("#labels-alone")).to_be_visible()
        expect(page.locator("script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
    expect(page.locator("#gain tbody th")).to_have_text(["AUC", "Balanced accuracy", "Accuracy"])
