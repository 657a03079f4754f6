package e2e

import (
	"debug/elf"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

func TestList(t *testing.T) {
	s := newScene(t)
	s.contains(s.cli("list").OK(s), "nvidia "+version,
		"0    NVIDIA H100 80GB HBM3  "+testbed.UUID(2)+"  "+testbed.PCI(0)+"  /dev/nvidia2\n", "/libcuda.so."+version)

	var listed struct {
		Drivers []struct {
			Version string
			GPUs    []struct{ UUID string }
		}
	}
	testbed.Must(s, json.Unmarshal([]byte(s.cli("list", "--json").OK(s)), &listed))
	s.want(listed.Drivers[0].Version+" "+listed.Drivers[0].GPUs[1].UUID, version+" "+testbed.UUID(0))

	s.host = s.EmptyHost()
	s.want(s.cli("list").OK(s), "No GPU driver was found.")
}

func TestPlanSaysWhatTheHookThenDoes(t *testing.T) {
	each(t, map[string]bool{"writable": false, "read-only": true}, func(s *scene, readOnly bool) {
		c := s.plain().Ask("1")
		c.Root.Readonly = readOnly
		c.Save()
		check := s.unchanged(s.image)
		s.contains(s.cli("plan", c.Bundle.Root).OK(s), "1, from gpu-hook.devices", "listed for compute", "c 195:0 rw")
		type mount struct{ Destination string }
		var plan struct {
			Folder                  mount
			Shadows, Mounts, Covers []mount
			Links                   []struct{ Path, Target string }
		}
		testbed.Must(s, json.Unmarshal([]byte(s.cli("plan", c.Bundle.Root, "--json").OK(s)), &plan))
		check()

		planned := s.mountsOf(s.plain())
		for _, m := range slices.Concat([]mount{plan.Folder}, plan.Shadows, plan.Mounts, plan.Covers) {
			planned[m.Destination] = nil
		}
		s.want(strings.Join(slices.Sorted(maps.Keys(s.mountsOf(c))), "\n"), slices.Sorted(maps.Keys(planned))...)
		var script string
		var links []string
		for _, link := range plan.Links {
			script += "stat -c %N " + link.Path + ";"
			links = append(links, "'"+link.Path+"' -> '"+link.Target+"'")
		}
		s.want(c.Sh(script), links...)
	})
}

func TestPlanWithNoRequest(t *testing.T) {
	s := newScene(t)
	c := s.plain()
	c.Save()
	s.contains(s.cli("plan", c.Bundle.Root).OK(s), "asks for no GPU")
	s.want(s.cli("plan", "--json", c.Bundle.Root).OK(s), "{", `  "request": null`, "}")
}

func TestUsageErrors(t *testing.T) {
	s := newScene(t)
	for args, cause := range map[string]string{
		"lst": `unknown command "lst"`, "plan": "usage: gpu-hook plan BUNDLE", "list --jsno": "jsno",
		"plan x --log": "needs a value", "list --host-root /no/host": "not a folder",
	} {
		s.oneLine(s.cli(strings.Fields(args)...).Stderr, cause)
	}
}

func TestSuccessIsSilentUnlessDebugging(t *testing.T) {
	s := newScene(t)
	quiet := s.gpu()
	quiet.Sh("true")
	s.want(quiet.Log(), "")

	c := s.gpu()
	hook := &(*c.Prestart())[0]
	hook.Args = append(hook.Args, "--debug")
	c.Sh("true")
	s.contains(c.Log(), "level=debug", "libcuda.so."+version, "in cgroup")
}

func TestTheProgramIsStaticAndKnowsItsVersion(t *testing.T) {
	program := testbed.Built(t, "gpu-hook")
	file, err := elf.Open(program)
	testbed.Must(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("it needs a loader")
	}
	if words := strings.Fields(testbed.Run(program, "--version").OK(t)); len(words) != 3 || words[0] != "gpu-hook" {
		t.Errorf("--version printed %q", words)
	}
}
