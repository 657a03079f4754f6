package engine

import (
	"encoding/json"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// AddedAnnotation records what AddDevices put in a spec. Nodes in a spec are a
// grant, so without it a bundle could never ask for other GPUs again.
const AddedAnnotation = "gpu-hook.added"

type added struct {
	Nodes  []string      `json:"nodes,omitempty"`
	Rules  []plan.Device `json:"rules,omitempty"`
	Groups []uint32      `json:"groups,omitempty"`
	// Args were added to this program's hooks.
	Args []string `json:"args,omitempty"`
}

// AddDevices puts the supply's nodes in the spec. The runtime then tells systemd
// of them, and keeps them through `runc update`. Call it after AddHook.
func AddDevices(config *jsontree.Node, supply *plan.Supply, rootless bool) {
	spec := supply.Spec
	var record added
	var devices []specs.LinuxDevice
	var mounts []specs.Mount
	for _, node := range supply.Nodes {
		if spec.HasNode(node.Name) || !spec.HasOwnDev() {
			continue
		}
		record.Nodes = append(record.Nodes, node.Name)
		if rootless || len(spec.Linux.UIDMappings) > 0 {
			// A user namespace cannot make nodes.
			mounts = append(mounts, specs.Mount{Destination: node.Name, Source: node.HostPath, Type: "bind", Options: plan.OptionsFor(node)})
			continue
		}
		devices = append(devices, specs.LinuxDevice{
			Path: node.Name, Type: "c", Major: int64(node.Major), Minor: int64(node.Minor), FileMode: new(fs.FileMode(node.Mode & 0o777)), GID: &node.GID,
		})
		if needsGroup(node) && !slices.Contains(slices.Concat(record.Groups, spec.Process.User.AdditionalGids), node.GID) {
			record.Groups = append(record.Groups, node.GID)
		}
	}
	record.Args = extrasArgs(supply.Request)
	for _, arg := range record.Args {
		editOwnHooks(config, func(args []string) []string { return append(args, arg) })
	}
	var rules []specs.LinuxDeviceCgroup
	for _, d := range supply.Devices {
		// A rootless runtime sets no rules, and may have no cgroup to fail at.
		if !d.InSpec && !rootless {
			record.Rules = append(record.Rules, d)
			rules = append(rules, specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: new(int64(d.Major)), Minor: new(int64(d.Minor)), Access: d.Access})
		}
	}
	jsontree.Append(config.At("mounts"), mounts...)
	jsontree.Append(config.At("linux", "devices"), devices...)
	jsontree.Append(config.At("linux", "resources", "devices"), rules...)
	jsontree.Append(config.At("process", "user", "additionalGids"), record.Groups...)
	if mask, stale := supply.RenumberedMask(); stale {
		jsontree.Remove(config.At("process", "env"), func(v string) bool { return strings.HasPrefix(v, plan.MaskVariable+"=") })
		jsontree.Append(config.At("process", "env"), plan.MaskVariable+"="+mask)
	}
	text, _ := json.Marshal(record) // plain data
	config.At("annotations").Key(AddedAnnotation).Set(string(text))
}

func editOwnHooks(config *jsontree.Node, edit func(args []string) []string) {
	for _, stage := range []configs.HookName{configs.Prestart, configs.CreateRuntime, configs.CreateContainer} {
		jsontree.Edit(config.At("hooks", string(stage)), func(hook specs.Hook, node *jsontree.Node) {
			if slices.Contains(hook.Args, "prestart") && isOwnHook(hook) {
				node.At("args").Set(edit(hook.Args))
			}
		})
	}
}

func needsGroup(node discover.File) bool { return !node.OpenToAll() && node.GID != 0 }

// UndoDevices takes out what an earlier AddDevices put in. It can only take access away.
func UndoDevices(config *jsontree.Node, spec *request.Spec) {
	var record added
	_ = json.Unmarshal([]byte(spec.Annotations[AddedAnnotation]), &record) // a damaged one names nothing
	ours := func(node string) bool { return slices.Contains(record.Nodes, node) }
	jsontree.Remove(config.At("mounts"), func(m specs.Mount) bool {
		// No engine writes the options so.
		return ours(m.Destination) && slices.Equal(m.Options, plan.OptionsFor(discover.File{Kind: discover.Device}))
	})
	jsontree.Remove(config.At("linux", "devices"), func(d specs.LinuxDevice) bool { return ours(d.Path) })
	jsontree.Remove(config.At("linux", "resources", "devices"), func(rule specs.LinuxDeviceCgroup) bool {
		return rule.Allow && slices.ContainsFunc(record.Rules, func(d plan.Device) bool { return request.RuleNames(rule, d.Major, d.Minor) })
	})
	jsontree.Remove(config.At("process", "user", "additionalGids"), func(gid uint32) bool { return slices.Contains(record.Groups, gid) })
	editOwnHooks(config, func(args []string) []string {
		if last := len(args) - 1; slices.Contains(record.Args, args[last]) && strings.HasPrefix(args[last], "--"+ExtrasFlag+"=") {
			return args[:last]
		}
		return args
	})
	config.At("annotations").Key(AddedAnnotation).Delete()
}

// AddHook makes gpu-hook the one hook that gives the container its driver.
func AddHook(config *jsontree.Node, spec *request.Spec, program Program) {
	jsontree.Remove(config.At("hooks", string(configs.Prestart)), isDockerHook)
	stage, listed := configs.CreateRuntime, slices.Concat(spec.Hooks.Prestart, spec.Hooks.CreateRuntime)
	if os.Geteuid() != 0 {
		// Outside the container's user namespace, such a user's hook may not mount.
		stage, listed = configs.CreateContainer, spec.Hooks.CreateContainer
	}
	if !slices.ContainsFunc(listed, isOwnHook) {
		jsontree.Append(config.At("hooks", string(stage)), program.Hook("prestart"))
	}
}

// DropDockerHook makes a spec read as AddHook will leave it.
func DropDockerHook(spec *request.Spec) {
	spec.Hooks.Prestart = slices.DeleteFunc(spec.Hooks.Prestart, isDockerHook)
}
