import pytest

from iqduel_services.models.folder import save_model
from iqduel_services.models.publishing import install_bundled, publish
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor
from networks import always


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def start_with(store, tmp_path):
    """Starts with the package of that release, and gives the current model's label."""

    def start(release):
        if not (package := tmp_path / release).exists():
            save_model(always(release), package / "m")
        install_bundled(store, package)
        return store.find("m").card.classes[0]

    return start


def test_an_upgrade_replaces_a_bundled_model_once(store, start_with):
    assert [start_with(release) for release in ("old", "new", "new")] == ["old", "new", "new"]
    assert store.listing("m").numbers == [2, 1]


def test_an_upgrade_waits_behind_the_users_own_version(store, start_with):
    start_with("old")
    publish(store, "m", always("calibrated"), "a test")
    assert start_with("new") == "calibrated"
    StoreEditor(store).roll_back("m", 3)
    assert start_with("new") == "new" and start_with("newer") == "newer"


def test_a_rollback_or_a_removal_is_not_undone_by_a_start(store, start_with):
    start_with("old"), start_with("new")
    StoreEditor(store).roll_back("m")
    assert start_with("new") == start_with("newer") == "old"
    StoreEditor(store).remove(store.existing("m", 3))
    assert start_with("newer") == "old" and store.listing("m").numbers == [2, 1]


def test_a_bundled_model_that_is_removed_whole_returns(store, start_with):
    start_with("old")
    StoreEditor(store).remove(store.existing("m", None))
    assert start_with("old") == "old" and store.listing("m").numbers == [2]
