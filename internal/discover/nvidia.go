package discover

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/cuda"
	"github.com/gpu-hook/gpu-hook/internal/request"
	"github.com/gpu-hook/gpu-hook/internal/version"
)

const nvidiaGPUs = "/proc/driver/nvidia/gpus"

// NVIDIA finds NVIDIA's GPUs, and the files that these capabilities need. A
// host without them is no error: the result says what is missing.
func (h *Host) NVIDIA(capabilities request.Capabilities) (*Driver, error) {
	entries, err := parseList("nvidia.list", nvidiaList)
	if err != nil {
		return nil, err
	}
	d := &Driver{Vendor: "nvidia", Arch: h.arch}
	if d.Module, err = h.nvidiaModule(); err != nil {
		return nil, err
	}
	// The module takes 0.2 ms to describe each GPU.
	var described sync.WaitGroup
	described.Go(func() { d.GPUs, err = h.nvidiaGPUs() })
	h.findFiles(d, entries, capabilities)
	d.CUDA = cuda.SupportedBy(d.Version)
	described.Wait()
	return d, err
}

func (h *Host) nvidiaModule() (string, error) {
	for _, file := range []string{"/sys/module/nvidia/version", "/proc/driver/nvidia/version"} {
		text, err := h.readFile(file)
		if err != nil {
			return "", fmt.Errorf("read the NVIDIA module's version: %w", err)
		}
		if loaded := moduleVersion(string(text)); loaded != "" {
			return loaded, nil
		}
	}
	return "", nil
}

// moduleVersion takes the first line's first version number, because the open
// and the closed module word that line differently.
func moduleVersion(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	for word := range strings.FieldsSeq(line) {
		if version.IsDriver(word) {
			return word
		}
	}
	return ""
}

func (h *Host) nvidiaGPUs() ([]GPU, error) {
	// The names are PCI addresses of fixed width, so they come in PCI order.
	folders, err := os.ReadDir(h.path(nvidiaGPUs))
	if err != nil && !absent(err) {
		return nil, fmt.Errorf("list NVIDIA GPUs: %w", err)
	}
	gpus := make([]GPU, 0, len(folders))
	usable := 0
	for _, folder := range folders {
		text, err := h.readFile(path.Join(nvidiaGPUs, folder.Name(), "information"))
		if err != nil {
			return nil, fmt.Errorf("describe GPU %s: %w", folder.Name(), err)
		}
		gpu, minor, ok := parseInformation(string(text))
		if !ok {
			continue
		}
		gpu.PCI, gpu.HostIndex, gpu.Index = folder.Name(), len(gpus), -1
		gpu.Capability = cuda.CapabilityOf(uint16(h.readNumber(pciDevices + gpu.PCI + "/device")))
		if h.findNode(&gpu, minor); gpu.Unusable == "" {
			gpu.Index = usable
			usable++
		}
		gpus = append(gpus, gpu)
	}
	return gpus, nil
}

// parseInformation reads a GPU's procfs page. It reports false for a GPU that
// nvidia-smi would not count.
func parseInformation(text string) (gpu GPU, minor uint32, ok bool) {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimSpace(value); key {
		case "Model":
			gpu.Model = value
		case "GPU UUID":
			// Some GPUs show question marks until a program has opened them.
			if !strings.Contains(value, "?") {
				gpu.UUID = value
			}
		case "Device Minor":
			number, err := strconv.ParseUint(value, 10, 8)
			minor, ok = uint32(number), err == nil
		case "GPU Excluded", "Blacklisted":
			if value == "Yes" {
				return GPU{}, 0, false
			}
		}
	}
	return gpu, minor, ok
}

func (h *Host) findNode(gpu *GPU, minor uint32) {
	node, err := h.node("/dev/nvidia" + strconv.Itoa(int(minor)))
	if err == nil && (node.Major != request.NVIDIAMajor || node.Minor != minor) {
		err = fmt.Errorf("it is device %d:%d", node.Major, node.Minor)
	}
	node.Major, node.Minor = request.NVIDIAMajor, minor
	if gpu.Node = node; err == nil {
		// access(2) asks the caller's device cgroup without opening the GPU.
		err = unix.Access(node.HostPath, unix.R_OK|unix.W_OK)
	}
	switch {
	case err == nil:
	case absent(err):
		gpu.Unusable = fmt.Sprintf("%s is missing; run `nvidia-modprobe -c %d` on the host", node.Name, minor)
	case errors.Is(err, unix.EPERM):
		gpu.Unusable, gpu.Withheld = "the caller's device cgroup denies it; ask the scheduler for it", true
	case errors.Is(err, unix.EACCES):
		gpu.Unusable = fmt.Sprintf("this user may not open %s; join its group, %d", node.Name, node.GID)
	default:
		gpu.Unusable = fmt.Sprintf("%s is wrong: %v; remove it and run `nvidia-modprobe -c %d`", node.Name, err, minor)
	}
}
