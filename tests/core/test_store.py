"""The store's bookkeeping, on stand-in versions that are never loaded."""

import shutil
import zipfile

import pytest
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import iqduel
from iqduel_services.models.publishing import check_new_name
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor


def stand_in(folder):
    for part in ("variables", "assets.extra"):
        (folder / part).mkdir(parents=True)
    for file in ("saved_model.pb", "variables/variables.index"):
        (folder / file).write_text("weights")
    (folder / "assets.extra/card.json").write_text(iqduel.Card(("a", "b"), 8).to_json())
    zipfile.ZipFile(folder / "assets.extra/classifier.keras", "w").close()


@pytest.fixture
def editor(tmp_path):
    made = StoreEditor(Store(tmp_path / "store"))
    for _ in range(3):
        made.add("m", stand_in)
    return made


def served(editor):
    """As a fresh reader sees it, which TensorFlow Serving's list must match."""
    numbers = [version.number for version in Store(editor.store.root).served("m")]
    text = (editor.store.root / "models.config").read_text()
    configs = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert [n for c in configs for n in c.model_version_policy.specific.versions] == numbers
    return numbers


def test_rolling_back_and_forward_deletes_nothing(editor):
    assert served(editor) == [3, 2]
    assert editor.roll_back("m").number == 2 and served(editor) == [2, 1]
    with pytest.raises(iqduel.NotFound, match="iqduel rollback m --to 3"):
        editor.store.matching("m@3")
    assert editor.roll_back("m").number == 1
    with pytest.raises(iqduel.NotFound, match="no earlier version"):
        editor.roll_back("m")
    assert editor.roll_back("m", 3).number == served(editor)[0] == 3


def test_a_version_that_was_rolled_back_is_not_fallen_back_on(editor):
    editor.roll_back("m")
    assert editor.add("m", stand_in).number == 4 and served(editor) == [4, 2]
    editor.remove(editor.store.existing("m", 4))
    assert served(editor) == [2, 1]


def test_removing_all_but_a_withheld_version_serves_it(editor):
    editor.roll_back("m", 1)
    editor.remove(editor.store.existing("m", 1))
    assert served(editor) == [3]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_number_is_never_used_twice(editor, by_hand):
    if by_hand:
        shutil.rmtree(editor.store.root / "m")
    else:
        editor.remove(editor.store.existing("m", None))
        assert served(editor) == [] and not (editor.store.root / "m").exists()
    assert editor.add("m", stand_in).number == 4


def test_removing_a_model_spares_what_iqduel_did_not_write(editor):
    (own := editor.store.root / "m/2024").mkdir()
    (own / "notes.txt").write_text("mine")
    editor.remove(editor.store.existing("m", None))
    assert [path.name for path in (editor.store.root / "m").rglob("*")] == ["2024", "notes.txt"]


def test_work_on_a_replaced_version_is_not_published(editor):
    base = editor.store.find("m")
    editor.add("m", stand_in)
    with pytest.raises(iqduel.Error, match=r"m@3 was replaced .* nothing was published"):
        editor.add("m", stand_in, still_current=base)
    assert served(editor) == [4, 3]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("assets.extra/card.json", "{"),
        ("assets.extra/card.json", "[]"),
        ("assets.extra/card.json", '{"format_version": 9}'),
        ("assets.extra/classifier.keras", "PK"),
        ("saved_model.pb", ""),
    ],
)
def test_a_damaged_version_is_named_once_and_passed_over(editor, file, text):
    (editor.store.root / "m/3" / file).write_text(text)
    named = []
    store = Store(editor.store.root, lambda folder, _why: named.append(folder))
    assert [store.find("m").number for _ in range(2)] == [2, 2]
    assert named == [store.root / "m/3"]
    with pytest.raises(iqduel.NotFound, match="m@3 is damaged"):
        store.matching("m@3")
    editor.update_records()
    assert served(editor) == [2, 1]


@pytest.mark.parametrize("model", ["m@", "m@0", "m@two", "m@1@2", "m@-1", "@1"])
def test_a_malformed_version_is_refused(editor, model):
    with pytest.raises(iqduel.InvalidInput):
        editor.store.matching(model)


@pytest.mark.parametrize("name", ["../x", "a/b", ".hidden", "a\n", 'a"b'])
def test_a_name_cannot_leave_the_store(editor, name):
    stand_in(editor.store.root / name / "1")
    with pytest.raises(iqduel.InvalidInput):
        editor.add(name, stand_in)
    with pytest.raises(iqduel.NotFound):
        editor.store.matching(name)


@pytest.mark.parametrize("name", ["", "models.config", "m@2", "Fixed-CNN"])
def test_reserved_names_are_refused(tmp_path, name):
    with pytest.raises(iqduel.InvalidInput):
        check_new_name(Store(tmp_path), name)


def test_a_full_disk_gives_one_line_and_leaves_nothing(tmp_path):
    def write(folder):
        folder.mkdir()
        raise RuntimeError("Can't write data (error message = 'No space left on device')\nmore")

    with pytest.raises(iqduel.Error, match=r"^the disk is full, so nothing was added to \S+$"):
        StoreEditor(Store(tmp_path)).add("mine", write)
    assert not (tmp_path / ".partial").exists() and not Store(tmp_path).names()
