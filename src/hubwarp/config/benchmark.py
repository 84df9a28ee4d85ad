"""The settings of a kernel benchmark."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hubwarp.config.section import Count, Section, fault


class Benchmark(Section):
    kind: Literal["aggregation", "attention", "ablation"]
    """Mean aggregation against torch's CSR product, GATConv against PyG's, or TLPGNN's ladder."""
    datasets: list[str] = Field(min_length=1)
    """Names from the catalog or from `datasets`. Only their edges are used."""
    widths: list[Count] = Field(default=[32], min_length=1)
    """Of the random features."""
    heads: Count = 4
    """The heads into which attention divides each width."""
    repeats: Count = 30
    """Timed calls of each method, in 3 equal turns; a slow one gets fewer."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto takes a GPU if there is one."""

    @property
    def wanted_device(self) -> str:
        """`device`, but the ablation kernels leave auto no choice."""
        return "cuda" if self.kind == "ablation" else self.device

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.kind != "aggregation" and any(width % self.heads for width in self.widths):
            raise fault("heads", f"{self.heads} must divide each of the widths {self.widths}")
        if self.kind == "ablation" and self.device == "cpu":
            raise fault("device", "the ablation kernels are CUDA only; use auto or cuda")
        return self
