"""A domain and an instance, read by pyRDDLGym's parser. It is imported only when it is needed."""

import io
import math
from contextlib import redirect_stdout
from functools import cache
from typing import TYPE_CHECKING
from unittest import mock

from bayes_damdp.errors import InputError, require
from bayes_damdp.files.documents import MAX_BYTES
from bayes_damdp.files.text import PathLike, damaged, read_text

if TYPE_CHECKING:
    from ply.lex import LexToken
    from pyRDDLGym.core.compiler.model import RDDLLiftedModel
    from pyRDDLGym.core.parser.parser import RDDLParser
    from pyRDDLGym.core.parser.rddl import RDDL

MAX_GROUNDINGS = 5_000_000
"""Ground fluents and non-fluents in all."""


def parse(domain: PathLike, instance: PathLike) -> "RDDLLiftedModel":
    """Return the lifted rules, with the instance's objects and non-fluents."""
    parser = _parser()
    from pyRDDLGym.core.compiler.model import RDDLLiftedModel

    first, second = (read_text(path, MAX_BYTES).splitlines() for path in (domain, instance))
    parser.lexer.build()  # it counts lines on from the last text
    with damaged(f"{domain} with {instance}", "an RDDL domain with its instance"):
        try:
            tree = parser.parse("\n".join([*first, *second, ""]))
        except SyntaxFault as fault:
            problem, line = fault.args[0], fault.args[1] or len(first) + len(second)
            path, line = (domain, line) if line <= len(first) else (instance, line - len(first))
            raise InputError(f"{path}, line {line}: {problem}") from None
        except KeyError as error:
            raise InputError(f"neither {domain} nor {instance} has the RDDL block {error}") from None
        _check_size(tree, instance)
        return RDDLLiftedModel(tree)


class SyntaxFault(Exception):
    """What the parser met, and on which line of the two files joined; 0 for their end."""


@cache
def _parser() -> "RDDLParser":
    # Importing it would print pygame's greeting, and switch the user's matplotlib to another back end.
    with redirect_stdout(io.StringIO()), mock.patch("matplotlib.use"):
        require("pyRDDLGym", "rddl")
    from ply.yacc import NullLogger
    from pyRDDLGym.core.parser.parser import RDDLParser

    parser = RDDLParser()
    # Its own handlers skip a stray character, and count lines across both files.
    parser.p_error = parser.lexer.t_error = _refuse
    parser.build(debug=False, write_tables=False, errorlog=NullLogger())
    return parser


def _refuse(token: "LexToken | None") -> None:
    if token is None:
        raise SyntaxFault("the RDDL ends before its brackets are closed", 0)
    written = str(token.value).partition("\n")[0]
    raise SyntaxFault(f"RDDL does not allow {written!r:.40} here", token.lineno)


def _check_size(tree: "RDDL", instance: PathLike) -> None:
    declared = [*tree.domain.types, *filter(None, tree.non_fluents.objects or ())]
    counts = {kind: len(objects) for kind, objects in declared}
    sizes = {
        fluent.name: math.prod(counts.get(kind, 1) for kind in fluent.param_types or ())
        for fluent in tree.domain.pvariables
    }
    if sum(sizes.values()) > MAX_GROUNDINGS:
        name = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"{instance}: {name!r} has {sizes[name]:,} groundings, and the limit for all fluents and "
            f"non-fluents is {MAX_GROUNDINGS:,}"
        )
