"""The conda recipe restates a little of the project, and must keep in step with it."""

import re

import yaml

import cimc


def test_the_recipe_has_the_version_and_the_libraries_of_the_project(root):
    recipe = yaml.safe_load((root / "packaging/recipe.yaml").read_text())
    assert recipe["package"]["version"] == cimc.__version__
    section = (root / "environment.yml").read_text().split("# Libraries")[1].split("\n  # ")[0]
    libraries = set(re.findall(r"^  - ([\w-]+)", section, re.MULTILINE)) - {"gtest", "gmock"}
    assert libraries <= {spec.split()[0] for spec in recipe["requirements"]["host"]}
