package engine

import (
	"slices"
	"strings"
	"testing"
)

func TestParseRuntimeCall(t *testing.T) {
	for args, want := range map[string]string{
		"--root /run/x --log /l --log-format json --systemd-cgroup create --bundle /b --pid-file p id": "/b/config.json",
		"--log=/l run -b /b id": "/b/config.json", "run -b/b id": "/b/config.json", "create id --bundle=/b": "/b/config.json",
		"run id": "config.json", "run -f other.json id": "other.json", "--cgroup-manager systemd create id": "config.json",
		"--root create state id": "", "exec id run --bundle /b": "", "delete create": "", "--version": "", "": "",
	} {
		if got := ParseRuntimeCall(strings.Fields(args)).Config; got != want {
			t.Errorf("%q: got %q, want %q", args, got, want)
		}
	}
}

func FuzzRuntimeCall(f *testing.F) {
	f.Add("--root /r --log=/l create -b/b --pid-file p id")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		if call := ParseRuntimeCall(args); call.Config != "" && !slices.Contains(args, "create") && !slices.Contains(args, "run") {
			t.Fatalf("%q would have %q edited", line, call.Config)
		}
	})
}
