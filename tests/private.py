"""Three sites' tables, and a way to hear all that a rehearsal's server is sent."""

from support import draft, people, write_table

from fedlnl.runtimes import local

SITES = ("north", "south", "west")
SECURE = "privacy.secure_sums=true"
IN_EVERY_HELLO = {"name", "protocol", "version", "classes", "encoding", "frozen_weights", "fingerprint"}


def tables(folder, rows=(150, 90, 60), change=lambda site, table: table, test=False):
    """Return a config. `change` may alter each site's table, after the config is drafted."""
    written = {name: people(size, seed, 0.15, f"{name}-")[0] for seed, (name, size) in enumerate(zip(SITES, rows))}  # noqa: B905
    paths = [write_table(folder / f"{name}.csv", table) for name, table in written.items()]
    own_test = write_table(folder / "test.csv", people(200, 9)[0]) if test else None
    config = draft(folder, *paths, label="status", id="record", test=own_test)
    for name, table in written.items():
        write_table(folder / f"{name}.csv", change(name, table))
    return config


def listening(monkeypatch, interfere=lambda request, answer: answer(request)):
    """Return a list that fills with each request and its reply. `interfere` stands between the server and a site."""
    heard, honest_sites = [], local.local_sites

    def overheard(workspace, worker):
        sites = honest_sites(workspace, worker)

        def answer(request):
            heard.append((request, reply := sites(request)))
            return reply

        return lambda request: interfere(request, answer)

    monkeypatch.setattr(local, "local_sites", overheard)
    return heard
