"""What was done to a file's rows and columns, as plain data for the log and the report."""

from typing import Literal, NotRequired, TypedDict

from bnnbench.core.wording import count


class ColumnNote(TypedDict):
    name: str
    role: Literal["target", "feature", "group", "time", "dropped"]
    action: str


class RowCounts(TypedDict):
    read: int
    missing_target: int  # dropped
    missing_feature: int  # dropped
    used: int


class FileNote(TypedDict):
    name: str
    reading: list[str]  # the dialect, the sheet and where the header is
    rows: RowCounts
    first_row: NotRequired[int | None]  # as a spreadsheet shows it, if the rest follow unbroken


class Notes(TypedDict):
    files: list[FileNote]  # the table, then the test file if there is one
    columns: list[ColumnNote]  # every column, in the file's order
    missing_codes: NotRequired[list[str]]
    not_missing: NotRequired[list[str]]
    split: NotRequired[str]  # why the rows are not split at random, if no setting says so
    notices: NotRequired[list[str]]  # of cells that were not taken as they are written
    label_type: NotRequired[str]  # "bool" or "int", if the file stores its classes so


def describe(notes: Notes) -> list[str]:
    """Return the notes as lines of a log."""
    lines = []
    for file in notes["files"]:
        rows = file["rows"]
        facts = [*file["reading"], f"{rows['used']:,} of {count(rows['read'], 'row')} used"]
        if rows["missing_target"]:
            facts.append(f"{rows['missing_target']:,} dropped for a missing target")
        if rows["missing_feature"]:
            facts.append(f"{rows['missing_feature']:,} dropped for a missing feature")
        lines.append(f"{file['name']}: {'; '.join(facts)}")
    lines += [f"  {c['name']} ({c['role']}): {c['action']}" for c in notes["columns"]]
    return lines + ([notes["split"]] if "split" in notes else [])
