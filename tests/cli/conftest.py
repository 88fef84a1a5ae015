from tests.runs.fixtures import any_site, own_secrets, site, state_url

__all__ = ["any_site", "own_secrets", "site", "state_url"]
