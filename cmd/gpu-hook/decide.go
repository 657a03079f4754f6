package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/gpu-hook/gpu-hook/internal/discover"
	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/plan"
	"github.com/gpu-hook/gpu-hook/internal/request"
)

// options lead every command from a request to a supply in the same way.
type options struct {
	hostRoot string
	// skipFiles is for a route that leaves the libraries to the hook.
	skipFiles bool
	// anonymous is for a route that shows no GPU, and so need not know which is which.
	anonymous bool
	// allVendors and sliceUUIDs ask for more than the request needs.
	allVendors, sliceUUIDs bool
	trust                  request.Trust
	// extras are added to any request.
	extras request.Capabilities
}

func optionsOf(c *cli.Context) options {
	return options{hostRoot: given(c, "host-root").String("host-root")}
}

func (o options) nodesOnly() options {
	o.skipFiles, o.anonymous = true, true
	return o
}

// program is how an engine is to call this program, with these options.
func (o options) program() (engine.Program, error) {
	path, err := os.Executable()
	if err != nil { // a chroot with no /proc, as when a node image is built
		if path, err = exec.LookPath(os.Args[0]); err == nil {
			path, err = filepath.Abs(path)
		}
	}
	if err != nil || o.hostRoot == "" {
		return engine.Program{Path: path}, err
	}
	root, err := filepath.Abs(o.hostRoot)
	return engine.Program{Path: path, Flags: []string{"--host-root", root}}, err
}

func (o options) openHost() (*discover.Host, error) {
	return discover.OpenHost(cmp.Or(o.hostRoot, "/"))
}

// supplyFor answers a spec's request from the host. With no request there is no supply.
func (o options) supplyFor(spec *request.Spec) (*discover.Host, *plan.Supply, error) {
	host, wanted, err := o.requestOf(spec)
	if wanted == nil {
		return nil, nil, err
	}
	supply, err := o.choose(host, spec, wanted)
	return host, supply, err
}

// requestOf opens the host, for its settings, only if the spec may be asking.
func (o options) requestOf(spec *request.Spec) (*discover.Host, *request.Request, error) {
	other := engine.OtherTool(spec)
	if !spec.MayAsk() || other != "" && !spec.NamesOtherVendor() {
		logrus.Debugf("no GPU is requested of this hook %s", other)
		return nil, nil, nil
	}
	host, err := o.openHost()
	if err != nil {
		// A pod whose variables do not count has no request, and a broken host must not stop it.
		if wanted, requestErr := request.FromSpec(spec, o.trust); wanted == nil && requestErr == nil {
			logrus.Warn(err)
			err = nil
		}
		return nil, nil, err
	}
	if o.trust == request.Usual && host.Config.TrustKubernetesRequests {
		o.trust = request.Words
	}
	wanted, err := request.FromSpec(spec, o.trust)
	if wanted == nil {
		return nil, nil, err
	}
	if other != "" {
		wanted.LeaveOutNVIDIA()
	}
	wanted.Capabilities |= o.extras
	logrus.Debugf("request: %+v", *wanted)
	return host, wanted, nil
}

func (o options) choose(host *discover.Host, spec *request.Spec, wanted *request.Request) (*plan.Supply, error) {
	situation, err := o.survey(host, spec, wanted)
	if err != nil {
		return nil, err
	}
	return plan.Choose(situation)
}

// supplyForFlags answers a request that was made on the command line.
func (o options) supplyForFlags(devices, capabilities string) (*discover.Host, *plan.Supply, error) {
	host, supply, err := o.supplyFor(specFromFlags(devices, capabilities))
	if err == nil && supply == nil {
		err = fmt.Errorf("%q asks for nothing; use all, auto, none or a list of GPUs", devices)
	}
	return host, supply, err
}

func specFromFlags(devices, capabilities string) *request.Spec {
	return &request.Spec{Annotations: map[string]string{request.DevicesAnnotation: devices, request.CapabilitiesAnnotation: capabilities}}
}

// survey finds the drivers that a request concerns.
func (o options) survey(host *discover.Host, spec *request.Spec, wanted *request.Request) (plan.Situation, error) {
	situation := plan.Situation{Spec: spec, Request: wanted, Arch: host.Arch, WarnOnRequirements: host.Config.WarnOnRequirements}
	query := discover.Query{Capabilities: wanted.Capabilities, Channels: wanted.Channels, NodesOnly: o.skipFiles, SliceUUIDs: o.sliceUUIDs || wanted.NamesMIGByUUID()}
	query.Anonymous = o.anonymous && !situation.TellsGPUsApart()
	for _, vendor := range request.Vendors {
		if !o.allVendors && !wanted.Concerns(vendor) {
			continue
		}
		driver, err := host.Find(vendor, query)
		if err != nil {
			return situation, err
		}
		logrus.Debugf("%s driver %q: %d GPUs, %d files, passed over %v", vendor, driver.Version, len(driver.GPUs), len(driver.Files), driver.Rejected)
		situation.Drivers = append(situation.Drivers, driver)
	}
	return situation, nil
}

func planFor(root *image.Root, supply *plan.Supply) (*plan.Plan, error) {
	facts, err := root.Survey(supply.Wanted())
	if err != nil {
		return nil, err
	}
	return plan.Build(supply, facts)
}

// preview opens an unpacked image as every engine would show it, with a /dev of its own.
func preview(spec *request.Spec, rootfs string) (root *image.Root, err error) {
	if spec.Root.Path, err = filepath.Abs(rootfs); err != nil {
		return nil, err
	}
	spec.Mounts = []specs.Mount{{Destination: "/dev", Type: "tmpfs"}}
	return image.Preview(spec)
}
