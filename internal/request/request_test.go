package request

import (
	"fmt"
	"strings"
	"testing"
)

func describe(t *testing.T, config string) string {
	t.Helper()
	spec := new(Spec)
	if _, err := decode(strings.NewReader(config), spec); err != nil {
		t.Fatal(err)
	}
	r, err := FromSpec(spec)
	switch {
	case err != nil:
		return err.Error()
	case r == nil:
		return "nothing"
	}
	return fmt.Sprint(r.Mode, r.Names, r.Granted, " ", r.Capabilities)
}

func TestVariables(t *testing.T) {
	for value, want := range map[string]string{
		"": "nothing", " , ": "nothing", "void": "nothing", "all,void": "nothing",
		"all": "all[] []", "ALL": "all[] []", "0,none,all": "none[] []", "auto": "auto[] []",
		" 0 , 1,": "listed[0 1] []", "nvidia.com/gpu=all": "all[] []", "nvidia/1,nvidia.com/gpu=0": "listed[1 0] []",
	} {
		got := describe(t, fmt.Sprintf(`{"process": {"env": ["NVIDIA_VISIBLE_DEVICES=7", "NVIDIA_VISIBLE_DEVICES=%s"]}}`, value))
		if strings.TrimSuffix(got, " compute,utility") != want {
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
		"a node with no rule":           {linux("") + "," + variable, "listed[] [{195 3 false}]"},
		"a node with a narrow rule":     {linux(rule), "listed[] [{195 3 false}]"},
		"a bound node":                  {bound, "listed[] [{195 3 true}]"},
		"privileged":                    {linux(blanket), "nothing"},
		"privileged, then denied":       {linux(blanket + `, {"allow": false, "access": "rwm"}`), "listed[] [{195 3 false}]"},
		"privileged, with a variable":   {linux(blanket) + "," + variable, "all[] []"},
		"privileged, with a CDI device": {linux(blanket + "," + rule), "listed[] [{195 3 false}]"},
		"privileged and rootless":       {bound + `, "process": {"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}}`, "nothing"},
		"a pod's variable":              {`"annotations": {` + kubernetes + `},` + variable, "nothing"},
		"a CRI-O pod's variable":        {`"annotations": {"io.kubernetes.pod.namespace": "x"},` + variable, "nothing"},
		"a pod's annotation":            {`"annotations": {` + kubernetes + `, "gpu-hook.devices": "all"}`, "nothing"},
		"a pod that takes what is left": {`"annotations": {` + kubernetes + `, "gpu-hook.devices": "auto"}`, "none[] []"},
		"a privileged pod":              {`"annotations": {` + kubernetes + `},` + variable + "," + linux(blanket), "all[] []"},
		"old Podman":                    {`"annotations": {"io.kubernetes.cri-o.TTY": "false"},` + variable, "all[] []"},
		"an annotation that declines":   {`"annotations": {"gpu-hook.devices": "void"},` + variable, "nothing"},
	} {
		if got := describe(t, "\ufeff{"+c.spec+"}"); strings.TrimSuffix(got, " compute,utility") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestParseCapabilities(t *testing.T) {
	for list, want := range map[string]string{
		"": "compute,utility", "video, Compute": "compute,video", "all": "compute,utility,graphics,display,video,ngx,compat32",
	} {
		if got, err := ParseCapabilities(list); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v", list, got, err)
		}
	}
	if _, err := ParseCapabilities("none"); err == nil {
		t.Error("none was accepted")
	}
}
