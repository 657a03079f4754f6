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

// finder turns the names that users write into GPUs.
type finder struct {
	gpus []discover.GPU
	// hostWide means that indices count the GPUs outside the caller's job too.
	hostWide bool
}

func findNamed(names []string, gpus []discover.GPU) (chosen []discover.GPU, err error) {
	names = expandRanges(names, len(gpus))
	f := finder{gpus: gpus, hostWide: usesHostIndices(names, gpus)}
	for _, name := range names {
		found, err := f.find(name)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, found...)
	}
	return chosen, nil
}

// expandRanges stops one past the last GPU, which is enough for the right error.
func expandRanges(names []string, count int) (expanded []string) {
	for _, name := range names {
		from, to, _ := strings.Cut(name, "-")
		first, firstOK := parseIndex(from)
		last, lastOK := parseIndex(to)
		if !firstOK || !lastOK || first > last {
			expanded = append(expanded, name)
			continue
		}
		for index := first; index <= min(last, max(first, count)); index++ {
			expanded = append(expanded, strconv.Itoa(index))
		}
	}
	return expanded
}

// usesHostIndices recognises a scheduler's list, such as 0,1,4,5 in a job with
// four GPUs: it cannot be in nvidia-smi's numbers, and names only the job's GPUs.
func usesHostIndices(names []string, gpus []discover.GPU) bool {
	beyond := false
	for _, name := range names {
		if index, ok := parseIndex(name); ok {
			if index >= len(gpus) || gpus[index].Unusable != "" {
				return false
			}
			beyond = beyond || index > lastIndex(gpus).Index
		}
	}
	return beyond
}

func lastIndex(gpus []discover.GPU) discover.GPU {
	return slices.MaxFunc(gpus, func(a, b discover.GPU) int { return cmp.Compare(a.Index, b.Index) })
}

// parseIndex takes no more than four digits: AMD's IDs can be all digits too.
func parseIndex(name string) (int, bool) {
	index, err := strconv.ParseUint(name, 10, 16)
	return int(index), err == nil && len(name) <= 4
}

func (f finder) find(name string) ([]discover.GPU, error) {
	parent, slice, _ := strings.Cut(name, ":")
	if _, byIndex := parseIndex(slice); byIndex || strings.HasPrefix(strings.ToLower(name), "mig-") {
		return f.findSlice(name, parent, slice)
	}
	matches, err := f.findGPUs(name)
	for i := range matches {
		matches[i] = whole(matches[i])
	}
	return matches, err
}

// findGPUs gives several only for the ID or the address of a partitioned AMD card.
func (f finder) findGPUs(name string) ([]discover.GPU, error) {
	index, isIndex := parseIndex(name)
	lower := strings.ToLower(name)
	amdID, idErr := strconv.ParseUint(strings.TrimPrefix(lower, "0x"), 16, 64)
	if first, last := f.gpus[0].Vendor, f.gpus[len(f.gpus)-1].Vendor; isIndex && first != last {
		return nil, fmt.Errorf("%q could be a GPU of %s or of %s; write %[2]s/%[4]s or %[3]s/%[4]s", name, first, last, name)
	}
	matches := slices.DeleteFunc(slices.Clone(f.gpus), func(gpu discover.GPU) bool {
		switch {
		case isIndex && f.hostWide:
			return gpu.HostIndex != index
		case isIndex:
			return gpu.Index != index
		case strings.HasPrefix(lower, "gpu-"):
			// CUDA takes any beginning of a UUID that is not ambiguous.
			return lower == "gpu-" || !strings.HasPrefix(strings.ToLower(gpu.UUID), lower)
		case idErr == nil:
			return gpu.Vendor != request.AMD || gpu.UUID != fmt.Sprintf("GPU-%016x", amdID)
		}
		return !strings.Contains(lower, ":") || canonicalPCI(gpu.PCI) != canonicalPCI(lower)
	})
	if len(matches) == 0 {
		return nil, fmt.Errorf("unknown GPU %q; %w", name, describeChoice(f.gpus))
	}
	for _, gpu := range matches {
		if gpu.UUID != matches[0].UUID && gpu.PCI != matches[0].PCI {
			return nil, fmt.Errorf("%q is the start of %d GPUs' UUIDs; write more of it", name, len(matches))
		}
	}
	first := matches[0]
	if matches = slices.DeleteFunc(matches, func(gpu discover.GPU) bool { return gpu.Unusable != "" }); len(matches) == 0 {
		return nil, unusable(first)
	}
	return matches, nil
}

// findSlice takes GPU:SLICE, MIG-UUID, and the older MIG-GPU-UUID/GI/CI.
func (f finder) findSlice(name, parent, slice string) (_ []discover.GPU, err error) {
	// Only NVIDIA has slices, so an index is not ambiguous here.
	candidates := ofVendor(f.gpus, request.NVIDIA)
	matches := func(s discover.Slice) bool { return strconv.Itoa(s.Index) == slice }
	if slice == "" {
		var instances string
		if parent, instances, _ = strings.Cut(name[len("MIG-"):], "/"); instances == "" {
			parent = ""
		}
		matches = func(s discover.Slice) bool {
			return strings.EqualFold(s.UUID, name) || instances == fmt.Sprint(s.GPUInstance, "/", s.ComputeInstance)
		}
	}
	if parent != "" && len(candidates) > 0 {
		if candidates, err = (finder{gpus: candidates}).findGPUs(parent); err != nil {
			return nil, err
		}
	}
	for _, gpu := range candidates {
		if at := slices.IndexFunc(gpu.Slices, matches); at >= 0 {
			if why := cmp.Or(gpu.Unusable, gpu.Slices[at].Unusable); why != "" {
				return nil, fmt.Errorf("MIG slice %q: %s", name, why)
			}
			gpu.Slices = gpu.Slices[at : at+1]
			return []discover.GPU{gpu}, nil
		}
	}
	return nil, fmt.Errorf("unknown MIG slice %q; `gpu-hook list` shows those that exist", name)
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
	switch last := lastIndex(gpus); last.Index {
	case -1:
		return unusable(last)
	case 0:
		return errors.New("use index 0, or a UUID or PCI address from `gpu-hook list`")
	default:
		return fmt.Errorf("use an index from 0 to %d, or a UUID or PCI address from `gpu-hook list`", last.Index)
	}
}
