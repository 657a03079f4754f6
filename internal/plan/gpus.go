package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// chooseGPUs returns the requested GPUs, each once and in PCI order.
func chooseGPUs(r *request.Request, driver *discover.Driver) ([]discover.GPU, error) {
	usable := slices.DeleteFunc(slices.Clone(driver.GPUs), func(gpu discover.GPU) bool { return gpu.Unusable != "" })
	switch {
	case r.Mode == request.None:
		return nil, nil
	case r.Mode == request.Auto:
		return usable, nil
	case driver.Module == "":
		return nil, fmt.Errorf("%s asks for a GPU, but no NVIDIA kernel module is loaded; install or load the driver, or use %s=auto to start without one",
			r.Origin, request.DevicesAnnotation)
	case len(driver.GPUs) == 0:
		return nil, fmt.Errorf("%s asks for a GPU, but the NVIDIA driver has found none; see dmesg, or use %s=auto to start without one",
			r.Origin, request.DevicesAnnotation)
	case r.Mode == request.All && len(usable) == 0:
		return nil, fmt.Errorf("%s asks for all GPUs, but none can be used; %w", r.Origin, unusable(driver.GPUs[0]))
	case r.Mode == request.All:
		return usable, nil
	}

	var chosen []discover.GPU
	for _, grant := range r.Granted {
		at := slices.IndexFunc(driver.GPUs, func(gpu discover.GPU) bool { return granted(grant, gpu.Node) })
		if at < 0 {
			return nil, fmt.Errorf("the spec has device %d:%d, which is no GPU of this host; see `gpu-hook list`", grant.Major, grant.Minor)
		}
		chosen = append(chosen, driver.GPUs[at])
	}
	hostWide := usesHostIndices(r.Names, driver.GPUs, len(usable))
	for _, name := range r.Names {
		gpu, err := findGPU(name, driver.GPUs, hostWide)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Origin, err)
		}
		chosen = append(chosen, gpu)
	}
	slices.SortFunc(chosen, func(a, b discover.GPU) int { return cmp.Compare(a.HostIndex, b.HostIndex) })
	return slices.CompactFunc(chosen, func(a, b discover.GPU) bool { return a.HostIndex == b.HostIndex }), nil
}

func granted(grant request.Grant, node discover.File) bool {
	return grant.Major == node.Major && grant.Minor == node.Minor
}

func unusable(gpu discover.GPU) error { return fmt.Errorf("GPU %s: %s", gpu.PCI, gpu.Unusable) }

// usesHostIndices recognises a scheduler's list, such as 0,1,4,5 in a job with
// four GPUs: it cannot be in nvidia-smi's numbers, and names only the job's GPUs.
func usesHostIndices(names []string, gpus []discover.GPU, usable int) bool {
	beyond := false
	for _, name := range names {
		if index, ok := parseIndex(name); ok {
			if index >= len(gpus) || gpus[index].Unusable != "" {
				return false
			}
			beyond = beyond || index >= usable
		}
	}
	return beyond
}

func parseIndex(name string) (int, bool) {
	index, err := strconv.ParseUint(name, 10, 16)
	return int(index), err == nil
}

func findGPU(name string, gpus []discover.GPU, hostWide bool) (discover.GPU, error) {
	index, isIndex := parseIndex(name)
	lower := strings.ToLower(name)
	matches := slices.DeleteFunc(slices.Clone(gpus), func(gpu discover.GPU) bool {
		switch {
		case isIndex && hostWide:
			return gpu.HostIndex != index
		case isIndex:
			return gpu.Index != index
		case strings.HasPrefix(lower, "gpu-"):
			// CUDA takes any beginning of a UUID that is not ambiguous.
			return lower == "gpu-" || !strings.HasPrefix(strings.ToLower(gpu.UUID), lower)
		}
		return canonicalPCI(gpu.PCI) != canonicalPCI(lower)
	})
	switch {
	case len(matches) == 0:
		return discover.GPU{}, fmt.Errorf("unknown GPU %q; %w", name, describeChoice(gpus))
	case len(matches) > 1:
		return discover.GPU{}, fmt.Errorf("%q is the start of %d GPUs' UUIDs; write more of it", name, len(matches))
	case matches[0].Unusable != "":
		return discover.GPU{}, unusable(matches[0])
	}
	return matches[0], nil
}

// canonicalPCI drops the domain's leading zeros: the kernel writes four digits,
// nvidia-smi eight, and lspci none.
func canonicalPCI(address string) string {
	if strings.Count(address, ":") == 1 {
		return ":" + address
	}
	return strings.TrimLeft(address, "0")
}

func describeChoice(gpus []discover.GPU) error {
	last := slices.MaxFunc(gpus, func(a, b discover.GPU) int { return cmp.Compare(a.Index, b.Index) })
	switch last.Index {
	case -1:
		return unusable(last)
	case 0:
		return errors.New("use index 0, or a UUID or PCI address from `gpu-hook list`")
	}
	return fmt.Errorf("use an index from 0 to %d, or a UUID or PCI address from `gpu-hook list`", last.Index)
}
