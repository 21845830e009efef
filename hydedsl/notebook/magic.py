"""`%%hyde`: a notebook's cell as a model."""

import keyword

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from hydedsl.errors import HydeError
from hydedsl.model import Model, parse


@magics_class
class HydeMagics(Magics):
    @magic_arguments()
    @argument("name", nargs="?", default="model", help="the variable that gets the Model; by default, `model`")
    @argument("--base", metavar="MODEL", help="a variable's Model, in which the cell replaces some statements")
    @argument("--data", metavar="DATA", help="a variable or a file, whose observed nodes are shaded")
    @argument("--steps", type=int, metavar="N", help="draw this many steps of time")
    @argument("--quiet", "-q", action="store_true", help="draw nothing")
    @cell_magic
    def hyde(self, line: str, cell: str) -> object:
        """Checks the cell as a Hyde model, keeps it in a variable, and draws it."""
        assert self.shell
        call, variables = parse_argstring(self.hyde, line), self.shell.user_ns
        if not call.name.isidentifier() or keyword.iskeyword(call.name):
            raise UsageError(f"`{call.name}` cannot name a variable")
        if call.base and not isinstance(variables.get(call.base), Model):
            raise UsageError(f"`--base` names `{call.base}`, which is no variable that holds a Model")
        try:
            # The magic's own line counts too, so that a mistake has the number that the editor shows.
            model = variables[call.name] = (variables[call.base].replace if call.base else parse)(f"\n{cell}")
            if call.quiet:
                return None
            if call.data is None and call.steps is None:
                return model
            return model.plot(data=call.data and variables.get(call.data, call.data.strip("'\"")), steps=call.steps)
        except HydeError as mistake:
            raise UsageError(str(mistake)) from None
