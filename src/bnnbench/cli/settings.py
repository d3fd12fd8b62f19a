"""The settings and the plan that `snakemake` would make from the same options."""

from pathlib import Path

from bnnbench.config.load import load_settings, user_settings
from bnnbench.config.schema import Settings
from bnnbench.core.errors import ConfigError
from bnnbench.planning.plan import Plan


def read_settings(configfile: list[Path], config: list[str]) -> Settings:
    overrides = {}
    if config:
        from snakemake.cli import parse_config  # slow to import

        try:
            overrides = parse_config(config)
        except ValueError as error:
            raise ConfigError(f"--config: {error}") from None
    return load_settings(user_settings(configfile, overrides))


def make_plan(configfile: list[Path], config: list[str]) -> Plan:
    return Plan(read_settings(configfile, config))
