package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// chooseGPUs returns the requested GPUs, each once, by vendor and in PCI order.
// Each keeps only the MIG slices that were asked for.
func (s Situation) chooseGPUs() ([]discover.GPU, error) {
	granted, err := s.grantedGPUs()
	if err != nil {
		return nil, err
	}
	chosen := slices.Clone(granted)
	for _, ask := range s.Request.Asks {
		// Nothing widens a vendor's grant.
		settled := func(d *discover.Driver) bool { return !s.Request.Privileged && hasVendor(granted, d.Vendor) }
		drivers := slices.DeleteFunc(slices.Clone(s.Drivers), func(d *discover.Driver) bool { return !ask.Concerns(d.Vendor) })
		if slices.ContainsFunc(drivers, settled) {
			if !slices.ContainsFunc(drivers, func(d *discover.Driver) bool { return !settled(d) && len(d.GPUs) > 0 }) {
				continue
			}
			if ask.Mode == request.All {
				ask.Mode = request.Auto
			}
		}
		gpus, err := answer(ask, drivers)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, slices.DeleteFunc(gpus, func(gpu discover.GPU) bool { return settled(s.Driver(gpu.Vendor)) })...)
	}
	return merge(chosen), nil
}

func (s Situation) grantedGPUs() (gpus []discover.GPU, err error) {
	for _, grant := range s.Request.Granted {
		before := len(gpus)
		for _, d := range s.Drivers {
			for _, gpu := range d.GPUs {
				if grant.Major != gpu.Node.Major || grant.Minor != gpu.Node.Minor {
					continue
				}
				// The spec also says which slices, and whether the card node.
				notInSpec := func(node discover.File) bool { return !s.Spec.HasNode(node.Name) }
				gpu.Slices = slices.DeleteFunc(slices.Clone(gpu.Slices), func(slice discover.Slice) bool { return slices.ContainsFunc(slice.Nodes, notInSpec) })
				if d.Vendor != request.NVIDIA {
					gpu.DRM = slices.DeleteFunc(slices.Clone(gpu.DRM), notInSpec)
				}
				gpus = append(gpus, gpu)
			}
		}
		// A render node may be of a GPU that is none of this program's business.
		if len(gpus) == before && grant.Major == request.NVIDIAMajor {
			return nil, fmt.Errorf("the spec has device %d:%d, which is no GPU of a loaded NVIDIA driver; see `gpu-hook doctor`", grant.Major, grant.Minor)
		}
	}
	return gpus, nil
}

func answer(ask request.Ask, drivers []*discover.Driver) (chosen []discover.GPU, err error) {
	var all []discover.GPU
	for _, d := range drivers {
		all = append(all, d.GPUs...)
	}
	switch {
	case ask.Mode == request.None || ask.Mode == request.Auto && len(all) == 0:
		return nil, nil
	case len(all) == 0:
		return nil, noGPU(ask, drivers)
	case ask.Mode == request.Listed:
		if chosen, err = findNamed(ask.Names, all); err != nil {
			return nil, fmt.Errorf("%s: %w", ask.Origin, err)
		}
		return chosen, nil
	}
	chosen = slices.Grow(chosen, len(all))
	for _, gpu := range all {
		if gpu.Unusable == "" {
			chosen = append(chosen, whole(gpu))
		}
	}
	if len(chosen) == 0 && ask.Mode == request.All {
		return nil, fmt.Errorf("%s asks for all GPUs, but none can be used: %w", ask.Origin, unusable(all[0]))
	}
	return chosen, nil
}

func noGPU(ask request.Ask, drivers []*discover.Driver) error {
	cause := fmt.Sprintf("no %s kernel module is loaded; install or load the driver", cmp.Or(ask.Vendor, "GPU"))
	for _, d := range drivers {
		if d.Module != "" {
			cause = fmt.Sprintf("the %s driver has found none; see dmesg", d.Vendor)
		}
	}
	return fmt.Errorf("%s asks for a GPU, but %s, or use %s=auto to start without one", ask.Origin, cause, request.DevicesAnnotation)
}

// whole is a GPU with every slice that the caller may use. In MIG mode, CUDA
// can do nothing with a GPU alone.
func whole(gpu discover.GPU) discover.GPU {
	gpu.Slices = slices.DeleteFunc(slices.Clone(gpu.Slices), func(s discover.Slice) bool { return s.Unusable != "" })
	return gpu
}

func merge(gpus []discover.GPU) (merged []discover.GPU) {
	order := func(a, b discover.GPU) int {
		return cmp.Or(cmp.Compare(slices.Index(request.Vendors, a.Vendor), slices.Index(request.Vendors, b.Vendor)), cmp.Compare(a.HostIndex, b.HostIndex))
	}
	slices.SortStableFunc(gpus, order)
	merged = gpus[:0]
	for _, gpu := range gpus {
		if len(merged) == 0 || order(merged[len(merged)-1], gpu) != 0 {
			merged = append(merged, gpu)
			continue
		}
		last := &merged[len(merged)-1]
		last.Slices = slices.Concat(last.Slices, gpu.Slices)
		slices.SortFunc(last.Slices, func(a, b discover.Slice) int { return cmp.Compare(a.Index, b.Index) })
		last.Slices = slices.CompactFunc(last.Slices, func(a, b discover.Slice) bool { return a.Index == b.Index })
	}
	return merged
}

func hasVendor(gpus []discover.GPU, vendor request.Vendor) bool {
	return slices.ContainsFunc(gpus, func(gpu discover.GPU) bool { return gpu.Vendor == vendor })
}

func ofVendor(gpus []discover.GPU, vendor request.Vendor) []discover.GPU {
	return slices.DeleteFunc(slices.Clone(gpus), func(gpu discover.GPU) bool { return gpu.Vendor != vendor })
}

func unusable(gpu discover.GPU) error {
	return fmt.Errorf("GPU %s: %s", cmp.Or(gpu.PCI, gpu.Node.Name), gpu.Unusable)
}
