package plan

import (
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// Learning which of NVIDIA's GPUs is which takes time, and most plans are the
// same without it. This file says which are not.

// TellsGPUsApart reports whether the request goes by indices, IDs or PCI
// addresses, as DRM nodes and a mask do too.
func (s Situation) TellsGPUsApart() bool {
	return s.asked(request.NVIDIA, request.Listed) || s.Request.Capabilities.HasAny(request.Graphics|request.Display) || s.Spec.Getenv(MaskVariable) != ""
}

// LacksModels reports whether the GPUs are anonymous, and Build may go by their models.
func (s *Supply) LacksModels(facts *image.Facts) bool {
	driver := s.Driver(request.NVIDIA)
	// A survey reads only a compat library that is newer than the driver.
	couldWin := func(c image.Compat) bool { return c.Libcuda.Arch != "" }
	dependsOnGPU := func(r request.Requirement) bool {
		return !cuda.System{Driver: driver.Version, CUDA: driver.CUDA}.HoldsOnAnyGPU(r.Expression)
	}
	return driver.Anonymous && (slices.ContainsFunc(facts.Compat, couldWin) || slices.ContainsFunc(s.Request.Requirements, dependsOnGPU))
}
