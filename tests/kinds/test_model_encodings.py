"""A model whose names Python cannot read is refused, also where an env's own code loads it."""

import carts
import pytest

import envspec


def test_a_latin_1_model_of_a_gymnasium_env_is_refused_with_its_place(tmp_path):
    (tmp_path / "cart.xml").write_text(carts.xml().replace('"post"', '"épi"'), "latin-1")
    env = {"kind": "gymnasium", "id": "InvertedPendulum-v5", "kwargs": {"xml_file": str(tmp_path / "cart.xml")}}
    with pytest.raises(envspec.SpecError, match=r"not UTF-8: 'épi', first at .*cart.xml:5:"):
        envspec.load({"version": 1, "name": "x", "env": env})
