package plan

import (
	"fmt"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// checkRequirements holds the image's NVIDIA_REQUIRE_* against every chosen GPU.
// With none there is nothing to refuse: the same image must start on a CPU node.
func (b *builder) checkRequirements() error {
	const override = "set " + request.DisableRequireVariable + "=1 to start anyway"
	for _, gpu := range slices.Compact(b.supply.traits()) {
		system := cuda.System{Driver: b.Driver, CUDA: b.CUDA, GPU: gpu}
		for _, requirement := range b.Request.Requirements {
			unmet, err := system.Check(requirement.Expression)
			if err != nil {
				return fmt.Errorf("%s: %w, or %s", requirement.Variable, err, override)
			}
			if unmet == nil {
				continue
			}
			cause := fmt.Sprintf("%s needs %q, but this host has %s (driver %s, %s)", requirement.Variable, unmet.Term, unmet.Value, b.Driver, gpu.Model)
			if unmet.Others > 0 {
				cause += fmt.Sprintf(", and none of its %d other alternatives holds", unmet.Others)
			}
			if len(b.Losers) > 0 {
				cause += ", and the image's compat library cannot help: " + b.Losers[0].Reason
			}
			return fmt.Errorf("%s; use a newer driver or another image, or %s", cause, override)
		}
	}
	return nil
}
