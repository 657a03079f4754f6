package request

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func describe(t *testing.T, config string) string {
	t.Helper()
	spec := new(Spec)
	if _, err := decode(strings.NewReader(config), spec); err != nil {
		t.Fatal(err)
	}
	r, err := FromSpec(spec, Usual)
	switch {
	case err != nil:
		return err.Error()
	case r == nil:
		return "nothing"
	}
	var words []string
	for _, ask := range r.Asks {
		what, _, _ := strings.Cut(ask.String(), ", from")
		words = append(words, what)
	}
	for _, grant := range r.Granted {
		words = append(words, fmt.Sprint(grant))
	}
	for _, channel := range r.Channels {
		words = append(words, fmt.Sprint("channel ", channel))
	}
	return strings.TrimSuffix(strings.Join(words, "; ")+" "+r.Capabilities.String(), " compute,utility")
}

func TestVariables(t *testing.T) {
	for value, want := range map[string]string{
		"": "nothing", " , ": "nothing", "void": "nothing", "all,void": "nothing",
		"all": "nvidia all", "ALL": "nvidia all", "0,none,all": "nvidia none", "auto": "nvidia auto",
		" 0 , 1,": "nvidia 0,1", "nvidia.com/gpu=all": "nvidia all", "nvidia/1,nvidia.com/gpu=0": "nvidia 1,0",
	} {
		got := describe(t, fmt.Sprintf(`{"process": {"env": ["NVIDIA_VISIBLE_DEVICES=7", "NVIDIA_VISIBLE_DEVICES=%s"]}}`, value))
		if got != want {
			t.Errorf("%q: got %q, want %q", value, got, want)
		}
	}
}

func TestWhoGetsAGPU(t *testing.T) {
	const (
		variable   = `"process": {"env": ["NVIDIA_VISIBLE_DEVICES=all"]}`
		node       = `"devices": [{"path": "/dev/gpu", "type": "c", "major": 195, "minor": 3}, {"type": "c", "major": 195, "minor": 255}]`
		blanket    = `{"allow": true, "access": "rwm"}`
		rule       = `{"allow": true, "type": "c", "major": 195, "minor": 3, "access": "r"}`
		kubernetes = `"io.kubernetes.cri.container-type": "container"`
		bound      = `"mounts": [{"source": "/dev/nvidia3", "destination": "/dev/nvidia3", "options": ["rbind"]}]`
	)
	linux := func(rules string) string { return `"linux": {` + node + `, "resources": {"devices": [` + rules + `]}}` }
	for name, c := range map[string]struct{ spec, want string }{
		"a node with no rule":           {linux("") + "," + variable, "nvidia all; {195 3 false}"},
		"a node with a narrow rule":     {linux(rule), "{195 3 false}"},
		"a bound node":                  {bound, "{195 3 true}"},
		"privileged":                    {linux(blanket), "nothing"},
		"privileged, then denied":       {linux(blanket + `, {"allow": false, "access": "rwm"}`), "{195 3 false}"},
		"privileged, with a variable":   {linux(blanket) + "," + variable, "nvidia all"},
		"privileged, with a CDI device": {linux(blanket + "," + rule), "{195 3 false}"},
		"privileged and rootless":       {bound + `, "process": {"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}}`, "nothing"},
		"a pod's variable":              {`"annotations": {` + kubernetes + `},` + variable, "nothing"},
		"a CRI-O pod's variable":        {`"annotations": {"io.kubernetes.pod.namespace": "x"},` + variable, "nothing"},
		"a pod's annotation":            {`"annotations": {` + kubernetes + `, "gpu-hook.devices": "all"}`, "nothing"},
		"a pod that takes what is left": {`"annotations": {` + kubernetes + `, "gpu-hook.devices": "auto"}`, "none"},
		"a privileged pod":              {`"annotations": {` + kubernetes + `},` + variable + "," + linux(blanket), "nvidia all"},
		"old Podman":                    {`"annotations": {"io.kubernetes.cri-o.TTY": "false"},` + variable, "nvidia all"},
		"an annotation that declines":   {`"annotations": {"gpu-hook.devices": "void"},` + variable, "nothing"},
	} {
		if got := describe(t, "\ufeff{"+c.spec+"}"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestParseCapabilities(t *testing.T) {
	for list, want := range map[string]string{
		"": "", "all,mps": "compute,utility,graphics,display,video,ngx,compat32,mps", "video, Compute": "compute,video", "all": "compute,utility,graphics,display,video,ngx,compat32",
	} {
		if got, err := ParseCapabilities(list); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v", list, got, err)
		}
	}
	if _, err := ParseCapabilities("none"); err == nil {
		t.Error("none was accepted")
	}
}

func TestVendorsAndExtras(t *testing.T) {
	const (
		node       = `, "linux": {"devices": [{"type": "c", "major": 195, "minor": 3}]}`
		kubernetes = `, "annotations": {"io.kubernetes.cri.container-type": "container"}`
		extras     = `"NVIDIA_VISIBLE_DEVICES=0", "NVIDIA_MOFED=enabled", "NVIDIA_GDS=true", "NVIDIA_IMEX_CHANNELS=7,3,7", "NVIDIA_DRIVER_CAPABILITIES=mps"`
	)
	for _, c := range []struct{ variables, rest, want string }{
		{``, `, "annotations": {"gpu-hook.devices": "amd/0-3,intel/all,GPU-1,amd.com/gpu=7"}`, "amd 0-3,7; intel all; GPU-1"},
		{`"AMD_VISIBLE_DEVICES=all", "NVIDIA_VISIBLE_DEVICES=0"`, ``, "nvidia 0; amd all"},
		{`"AMD_VISIBLE_DEVICES=none"`, ``, "nothing"},
		{extras, ``, "nvidia 0; channel 3; channel 7 compute,utility,mps,infiniband"},
		{extras, `, "annotations": {"gpu-hook.devices": "1"}`, "1"},
		{extras, node, "nvidia 0; {195 3 false}"},
		{extras, node + kubernetes, "{195 3 false}"},
		{``, node + `, "annotations": {"gpu-hook.capabilities": "gds", "gpu-hook.imex-channels": "1"}`, "{195 3 false}; channel 1 compute,utility,gds"},
		{`"NVIDIA_VISIBLE_DEVICES=0", "NVIDIA_IMEX_CHANNELS=all", "CUDA_VERSION=10.0"`, ``, "nvidia 0"},
		{`"NVIDIA_VISIBLE_DEVICES=0", "NVIDIA_IMEX_CHANNELS=1048576"`, ``, `NVIDIA_IMEX_CHANNELS: cannot take the channel "1048576"; list up to 4096 numbers below 1048576`},
		{`"NVIDIA_VISIBLE_DEVICES=0", "NVIDIA_MIG_CONFIG_DEVICES=all"`, ``, "mig-config reaches every MIG slice of the host; give the container CAP_SYS_ADMIN, or do not ask for it"},
	} {
		if got := describe(t, `{"process": {"env": [`+c.variables+`]}`+c.rest+`}`); got != c.want {
			t.Errorf("%s%s: got %q, want %q", c.variables, c.rest, got, c.want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("amd/0-3,nvidia.com/gpu=all", "compute,mps", "1,2", `{"mounts": [{"source": "/dev/nvidia1", "type": "bind"}], "root": {"path": "x"}}`)
	f.Fuzz(func(t *testing.T, devices, capabilities, channels, document string) {
		if spec, err := DecodeSpec(strings.NewReader(document), "fuzz", "/"); err == nil {
			_, _ = FromSpec(spec, Usual)
			_, _, _ = spec.RootIDs()
		}
		// Whatever a pod and its image say, they get no GPU and no extra.
		spec := &Spec{Annotations: map[string]string{"io.kubernetes.pod.namespace": "x", DevicesAnnotation: document, CapabilitiesAnnotation: capabilities}}
		spec.Process.Env = []string{DevicesVariable + "=" + devices, AMDDevicesVariable + "=" + devices, ChannelsVariable + "=" + channels}
		_, _ = FromSpec(spec, Words)
		r, _ := FromSpec(spec, Usual)
		if r != nil && (r.Capabilities.HasAny(Extras) || len(r.Channels) > 0 || slices.ContainsFunc(r.Asks, func(a Ask) bool { return a.Mode != None })) {
			t.Fatalf("a pod got %+v", r)
		}
	})
}
