import asyncio
import gc
import shutil
import weakref
from functools import partial

import tensorflow as tf

import iqduel
from iqduel_services.attacks.perturber import Perturber
from iqduel_services.attacks.table import make_attack
from iqduel_services.models.folder import load_model
from iqduel_services.models.publishing import publish
from iqduel_services.models.store import Store
from iqduel_services.models.store_editor import StoreEditor
from iqduel_services.models.version import BUNDLED
from iqduel_services.serving.attackable import Attackable
from iqduel_services.serving.catalog import Catalog
from iqduel_services.steps import finish
from iqduel_services.target import Ensemble

ATTACKS = [{"attack": "pgd"}, {"attack": "deepfool"}, {}, {"against_guard": True, "steps": 2}]


def live_graphs():
    gc.collect()
    return sum(issubclass(type(thing), tf.Graph) for thing in gc.get_objects())


def test_all_that_was_compiled_for_a_version_goes_with_it(tmp_path):
    store, (frame,) = Store(tmp_path), iqduel.simulate("fixed", 1).samples
    model = load_model(BUNDLED / "fixed-cnn")
    other, doomed = (publish(store, name, model, "a test") for name in ("other", "doomed"))

    async def scenario():
        catalog = Catalog(store, Attackable)
        kept, loaded = [await catalog.get(version) for version in (other, doomed)]
        before = live_graphs()
        for options in ATTACKS:
            attack = make_attack(**options)
            perturber = Perturber(attack, loaded.target(attack))
            finish(perturber.run([perturber.job(frame, 0)]))
        catalog.shared([other, doomed], partial(Ensemble, kept.classifier, loaded.classifier))
        assert live_graphs() > before
        gone = weakref.ref(loaded.classifier)
        del loaded, perturber

        StoreEditor(store).remove([doomed])
        await catalog.get(StoreEditor(store).add("new", partial(shutil.copytree, other.folder)))
        assert live_graphs() <= before + 1 and gone() is None

    asyncio.run(scenario())
