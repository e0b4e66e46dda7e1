"""Evaluates the expressions of GitHub Actions, as far as the generated workflows use them."""

import json
import re

_TOKEN = re.compile(r"\s*('(?:[^']|'')*'|&&|\|\||==|!=|[!(),]|[\w.*-]+)")
_EMBEDDED = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_FUNCTIONS = {
    "fromJSON": json.loads,
    "join": lambda items, separator: separator.join(items),
    "contains": lambda items, item: item in (items or ()),
    "format": lambda text, *values: text.format(*map(as_text, values)),
    "always": lambda: True,
    "cancelled": lambda: False,
}


def interpolate(value, context):
    """A value that is one whole expression keeps its type."""
    if not isinstance(value, str):
        return value
    if value.count("${{") == 1 and (whole := _EMBEDDED.fullmatch(value)):
        return evaluate(whole[1], context)
    return _EMBEDDED.sub(lambda match: as_text(evaluate(match[1], context)), value)


def as_text(value):
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def holds(condition, context, *, success, failure):
    """An `if`. One that calls no status function also demands success."""
    text = _EMBEDDED.sub(r"\1", condition or "true")
    if not re.search(r"\b(always|cancelled|failure|success)\(", text) and not success:
        return False
    return bool(evaluate(text, context, {"success": lambda: success, "failure": lambda: failure}))


def evaluate(text, context, functions=None):
    tokens = _TOKEN.findall(text)
    assert re.sub(r"\s", "", "".join(tokens)) == re.sub(r"\s", "", text), f"cannot read {text!r}"

    def takes(token):
        return tokens[:1] == [token] and tokens.pop(0)

    def either():
        value = both()
        while takes("||"):
            other = both()
            value = value or other
        return value

    def both():
        value = comparison()
        while takes("&&"):
            other = comparison()
            value = value and other
        return value

    def comparison():
        value = operand()
        if operator := takes("==") or takes("!="):
            return (as_text(value).lower() == as_text(operand()).lower()) == (operator == "==")
        return value

    def operand():
        if takes("!"):
            return not operand()
        if takes("("):
            value = either()
            assert takes(")")
            return value
        word = tokens.pop(0)
        if word.startswith("'"):
            return word[1:-1].replace("''", "'")
        if takes("("):
            arguments = []
            while not takes(")"):
                arguments.append(either())
                takes(",")
            return (_FUNCTIONS | (functions or {}))[word](*arguments)
        return (
            word == "true" if word in ("true", "false") else _look_up(context[word.split(".")[0]], word.split(".")[1:])
        )

    value = either()
    assert not tokens, f"cannot read {text!r}"
    return value


def _look_up(value, path):
    if not path or value is None:
        return value
    if path[0] == "*":
        return [_look_up(each, path[1:]) for each in value.values()]
    return _look_up(value.get(path[0]), path[1:])
