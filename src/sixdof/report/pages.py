"""The templates and the stylesheet that the report and the server share."""

from base64 import b64encode

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sixdof.report import charts
from sixdof.report.tables import FORMATS, slug


def environment(*packages: str) -> Environment:
    """The shared templates, and those of `packages`. Every value is escaped."""
    loaders = [PackageLoader(name) for name in (*packages, "sixdof.report")]
    templates = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {"FORMATS": FORMATS, "plot": charts}
    templates.filters |= {"slug": slug, "data_uri": _data_uri}
    return templates


def _data_uri(content: bytes | str, media_type: str) -> str:
    data = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{b64encode(data).decode()}"
