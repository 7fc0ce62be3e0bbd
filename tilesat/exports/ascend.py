"""What the exporters for the Matmul API and CATLASS share."""

from tilesat.exports.exporter import ExportRow


def boolean(value: object) -> str:
    return "true" if value else "false"


def dequantisation_notes(row: ExportRow) -> list[str]:
    matmul = row.problem.matmul
    is_converted = matmul.dtype == "int8" and matmul.out_dtype != "int32"
    return [f"Add the scales that turn the int32 sums into {matmul.out_dtype}."] if is_converted else []
