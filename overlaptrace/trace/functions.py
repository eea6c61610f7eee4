"""Functions as their source names them. Tables and JSON keep the symbol, which tells overloads apart."""

import re

# A module's procedure, as gfortran, Intel's compilers and Flang name it.
FORTRAN_PROCEDURE = re.compile(r"__(\w+)_MOD_(\w+)|([a-z]\w*)_mp_(\w+)_|_Q(?:M([a-z]\w*?))?P([a-z]\w*)", re.A)
# The body of a parallel region, which a compiler makes a function of.
_OUTLINED = re.compile(r"(?<=.)(\._omp_fn|\.omp_outlined|\.\.omp_par|\.DIR\.OMP\.|\.extracted| \[clone ).*")
_TEMPLATE_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)(?<=[\w)\] ])<[^<>]*>")
_PARAMETERS = re.compile(r"(?<!operator)\([^()]*\)( const)?( &&?)?")


def _without(innermost: re.Pattern[str], name: str) -> str:
    while (shorter := innermost.sub("", name)) != name:
        name = shorter
    return name


def without_templates(name: str) -> str:
    return _without(_TEMPLATE_ARGUMENTS, name.replace("(anonymous namespace)::", ""))


def short_name(function: str) -> str:
    """With its module or namespaces, but with no types."""
    name = _OUTLINED.sub("", function)
    if procedure := FORTRAN_PROCEDURE.fullmatch(name):
        return "::".join(filter(None, procedure.groups()))
    plain = _without(_PARAMETERS, without_templates(name))
    if not _TEMPLATE_ARGUMENTS.search(name):
        return plain or function
    # Only a template's name begins with the type of its result.
    scope, operator, symbol = plain.partition("operator")
    return (scope.rpartition(" ")[2] + operator + symbol).strip() or function
