"""`bnnbench init`: a commented config to start from."""

from bnnbench.config.load import LOCAL_CONFIG, WORKFLOW_ROOT
from bnnbench.core.errors import UserError
from bnnbench.core.files import write_atomically


def main() -> None:
    if LOCAL_CONFIG.exists():
        raise UserError(f"{LOCAL_CONFIG} is already here. Edit it, or move it away first.")
    write_atomically(LOCAL_CONFIG, (WORKFLOW_ROOT / "workflow" / "starter.yaml").read_bytes())
    print(f"Wrote {LOCAL_CONFIG}. Edit it, see the cost with `bnnbench plan`, then `bnnbench run`.")
