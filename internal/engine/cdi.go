package engine

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/opencontainers/runc/libcontainer/configs"
	cdi "tags.cncf.io/container-device-interface/specs-go"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// CDIKind is the kind of a vendor's devices.
func CDIKind(vendor request.Vendor) string { return string(vendor) + ".com/gpu" }

// CDIFileName is that of a vendor's spec in a folder such as /etc/cdi.
func CDIFileName(vendor request.Vendor) string { return "gpu-hook-" + string(vendor) + ".json" }

// CDISpecs holds the text of each vendor's spec.
type CDISpecs map[request.Vendor][]byte

// CDI describes a supply of all of one vendor's GPUs. It names nodes without their
// numbers, and no library, so neither a driver upgrade nor a module reload makes
// it stale. withMounts names the files instead of the hook.
func CDI(vendor request.Vendor, supply *plan.Supply, program Program, withMounts bool) ([]byte, error) {
	if at := slices.IndexFunc(supply.Data, func(f discover.File) bool { return f.Writable }); at >= 0 && withMounts {
		return nil, fmt.Errorf("a mount cannot give the writable %q, because its owner could turn it into a link; leave out --mounts, or the capability that lists it", supply.Data[at].HostPath)
	}
	spec := cdi.Spec{Kind: CDIKind(vendor)}
	// The nodes are the request. "void" keeps a privileged container's variable,
	// and NVIDIA's runtime, from adding to it.
	add := func(name, variable string, gpus ...discover.GPU) {
		if name == "" || slices.ContainsFunc(spec.Devices, func(d cdi.Device) bool { return d.Name == name }) {
			return
		}
		var edits cdi.ContainerEdits
		if vendor == request.NVIDIA {
			edits.Env = []string{request.DevicesVariable + "=" + variable}
		}
		for _, node := range supply.NodesFor(gpus) {
			entry := &cdi.DeviceNode{Path: node.Name, Permissions: "rw"}
			if node.HostPath != node.Name {
				entry.HostPath = node.HostPath
			}
			edits.DeviceNodes = append(edits.DeviceNodes, entry)
		}
		spec.Devices = append(spec.Devices, cdi.Device{Name: name, ContainerEdits: edits})
	}
	withNodes := "void"
	if supply.Driver(vendor).Platform != "" {
		withNodes = string(request.None) // no number tells the hook that such a node is a GPU
	}
	for _, gpu := range supply.GPUs {
		add(strconv.Itoa(gpu.Index), withNodes, gpu)
		// The partitions of an AMD card may share its ID.
		add(gpu.UUID, withNodes, slices.DeleteFunc(slices.Clone(supply.GPUs), func(other discover.GPU) bool { return other.UUID != gpu.UUID })...)
		for i, slice := range gpu.Slices {
			alone := gpu
			alone.Slices = gpu.Slices[i : i+1]
			add(fmt.Sprint(gpu.Index, ":", slice.Index), withNodes, alone)
			add(slice.UUID, withNodes, alone)
		}
	}
	if len(supply.GPUs) > 0 {
		add(string(request.All), withNodes, supply.GPUs...)
		add(string(request.Auto), withNodes, supply.GPUs...)
	}
	if vendor == request.NVIDIA {
		add(string(request.None), string(request.None))
		add(string(request.Auto), string(request.None))
	}

	if withMounts {
		spec.ContainerEdits.Mounts = cdiMounts(supply)
	} else {
		if capabilities := supply.Request.Capabilities; capabilities != request.DefaultCapabilities {
			spec.ContainerEdits.Env = []string{request.CapabilitiesVariable + "=" + capabilities.String()}
		}
		// An image can set variables, and in old Podman annotations, so they may not add GPUs.
		hook := program.Hook(append([]string{"prestart", "--" + DevicesOnlyFlag}, extrasArgs(supply.Request)...)...)
		spec.ContainerEdits.Hooks = []*cdi.Hook{{HookName: string(configs.CreateRuntime), Path: hook.Path, Args: hook.Args, Env: hook.Env, Timeout: hook.Timeout}}
	}
	var err error
	if spec.Version, err = cdi.MinimumRequiredVersion(&spec); err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(spec, "", "  ")
	return append(text, '\n'), err
}

// cdiMounts has no cache to help it, so each library goes, under the names that
// programs ask for, into the default folders of both Debian and RHEL.
func cdiMounts(supply *plan.Supply) (mounts []*cdi.Mount) {
	add := func(file discover.File, containerPath string) {
		mounts = append(mounts, &cdi.Mount{HostPath: file.HostPath, ContainerPath: containerPath, Options: plan.OptionsFor(file)})
	}
	for _, library := range supply.DriverLibraries() {
		for _, name := range library.LoaderNames() {
			add(library, path.Join("/usr/lib", name))
			add(library, path.Join("/usr/lib64", name))
		}
	}
	for _, program := range supply.Programs {
		add(program, path.Join("/usr/bin", program.Name))
	}
	for _, file := range supply.Data {
		if file.HostPath != "" {
			add(file, file.Name)
		}
	}
	return mounts
}

// CDIDevices pairs each name in a spec with its first node, which is the GPU's.
func CDIDevices(text []byte) (pairs []string) {
	var spec cdi.Spec
	_ = json.Unmarshal(text, &spec) // a damaged spec has no devices
	for _, device := range spec.Devices {
		if nodes := device.ContainerEdits.DeviceNodes; len(nodes) > 0 && nodes[0] != nil {
			pairs = append(pairs, device.Name+"="+nodes[0].Path)
		}
	}
	return pairs
}
