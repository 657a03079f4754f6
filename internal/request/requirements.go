package request

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/version"
)

// DisableRequireVariable turns the image's requirements off.
const DisableRequireVariable = "NVIDIA_DISABLE_REQUIRE"

// Requirement is one NVIDIA_REQUIRE_* variable.
type Requirement struct {
	Variable   string `json:"variable"`
	Expression string `json:"expression"`
}

func (s *Spec) requirements() (all []Requirement) {
	if disabled, _ := strconv.ParseBool(s.Getenv(DisableRequireVariable)); disabled {
		return nil
	}
	seen := map[string]bool{}
	for _, variable := range slices.Backward(s.Process.Env) {
		name, value, _ := strings.Cut(variable, "=")
		// The JetPack variables choose files, and are no conditions.
		if strings.HasPrefix(name, "NVIDIA_REQUIRE_") && !strings.HasPrefix(name, "NVIDIA_REQUIRE_JETPACK") && !seen[name] {
			seen[name] = true
			all = append(all, Requirement{Variable: name, Expression: value})
		}
	}
	slices.Reverse(all)
	// Images from before NVIDIA_REQUIRE_CUDA say only which CUDA they hold.
	if numbers := strings.Split(s.Getenv("CUDA_VERSION"), "."); !seen["NVIDIA_REQUIRE_CUDA"] {
		if release := strings.Join(numbers[:min(len(numbers), 2)], "."); version.Valid(release) {
			all = append(all, Requirement{Variable: "CUDA_VERSION", Expression: "cuda>=" + release})
		}
	}
	return all
}
