"""Every exported function describes its parameters and its result, and has an example that a user can paste.

The examples themselves run as doctests.
"""

import builtins
import doctest
import inspect
import re
import symtable

import pytest

import bayes_damdp as bd

GRANTED = {"bd", "np", "nx", "pd", *dir(builtins)}
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def exports(module, path):
    """Yield the dotted name and the object of all that a module exports, its exported modules' too."""
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from exports(thing, f"{path}.{name}")
        elif callable(thing):
            yield f"{path}.{name}", thing


def sections(docstring):
    _, *parts = HEADING.split(docstring)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(section):
    """Return the names in a numpydoc section that have a description under them."""
    headers = re.findall(r"^(\S[^:\n]*)(?::.*)?\n +\S", section, re.MULTILINE)
    return {name.strip(" *\\") for header in headers for name in header.split(",")}


def unknown_names(docstring):
    """Return the names that the examples use, but neither define nor may take for granted."""
    source = "".join(example.source for example in doctest.DocTestParser().get_examples(docstring))
    scopes = [symtable.symtable(source, "example", "exec")]
    defined = {
        name.get_name() for name in scopes[0].get_symbols() if name.is_assigned() or name.is_imported()
    }
    used = set()
    for scope in scopes:
        scopes += scope.get_children()
        used |= {name.get_name() for name in scope.get_symbols() if name.is_global() and name.is_referenced()}
    return used - defined - GRANTED


def faults(function):
    """List what a function's docstring lacks."""
    docstring, signature = inspect.getdoc(function) or "", inspect.signature(function)
    parts = sections(docstring)
    parameters, named = set(signature.parameters), described(parts.get("Parameters", ""))
    result = signature.return_annotation not in (None, "None")
    found = {
        f"Parameters leaves out {sorted(parameters - named)}": parameters - named,
        f"Parameters has the unknown {sorted(named - parameters)}": named - parameters,
        "no Returns": result and not described(parts.get("Returns", parts.get("Yields", ""))),
        "no Examples": ">>> " not in parts.get("Examples", ""),
    }
    return [fault for fault, present in found.items() if present]


# Something that is exported twice goes by its shorter name.
EXPORTS = {thing: name for name, thing in sorted(exports(bd, "bd"), key=lambda pair: -len(pair[0]))}
FUNCTIONS = [thing for thing in EXPORTS if inspect.isroutine(inspect.unwrap(thing))]


@pytest.mark.parametrize("function", FUNCTIONS, ids=EXPORTS.get)
def test_a_function_has_parameters_a_result_and_an_example(function):
    assert faults(function) == []


def test_examples_take_only_the_usual_imports_for_granted():
    """A doctest can see its module's globals, but a user who pastes it cannot."""
    finder = doctest.DocTestFinder()
    examples = [test for thing, name in EXPORTS.items() for test in finder.find(thing, name)]
    assert {test.name: names for test in examples if (names := unknown_names(test.docstring))} == {}


def test_the_checks_find_what_is_missing():
    def scale(values, factor, *rest) -> list:
        """Scale some values.

        Parameters
        ----------
        values, size
            What to scale.
        factor
        """

    assert faults(scale) == [
        "Parameters leaves out ['factor', 'rest']",
        "Parameters has the unknown ['size']",
        "no Returns",
        "no Examples",
    ]
    example = ">>> import jax\n>>> x = np.ones(2)\n>>> jax.vmap(lambda y: jnp.sin(y))(scale(x))"
    assert unknown_names(example) == {"jnp", "scale"}
    assert {"bd.run", "bd.plot.regret", "bd.wind.learn"} <= {EXPORTS[function] for function in FUNCTIONS}
