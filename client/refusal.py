"""A request that a site will not serve."""


class Refusal(Exception):
    """Its text goes to the server, so it says nothing about the data.

    With `for_staff`, the site cannot go on with this job until a person acts. That text stays at the site.
    """

    def __init__(self, reason: str, for_staff: str = "") -> None:
        super().__init__(reason)
        self.for_staff = for_staff
