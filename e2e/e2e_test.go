// Package e2e tests the built program on real runtimes, loaders and cgroups.
package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const (
	version = testbed.Version
	folder  = "/usr/lib/gpu-hook"
)

// scene is what most tests start from: a small image, and a host whose GPUs
// are numbered differently from their minors.
type scene struct {
	*testbed.Bed
	t       *testing.T
	host    testbed.Host
	image   testbed.Tree
	runtime string
}

func newScene(t *testing.T) *scene {
	t.Helper()
	return sceneOn(t, "runc", testbed.NativeView())
}

func sceneOn(t *testing.T, runtime string, view testbed.View) *scene {
	t.Helper()
	t.Parallel()
	bed := testbed.New(t, view)
	// Each runtime and each view meets the hook both on one thread and on two.
	bed.SeemBusy((runtime == "crun") != (view != testbed.NativeView()))
	if runtime == "crun" && view == testbed.V2 {
		runtime = bed.Unpacked("new-crun").Path("bin/crun")
	}
	return &scene{Bed: bed, t: t, host: bed.Host(2, 0, 1), image: bed.SmallImage(), runtime: runtime}
}

// onEachRuntime runs a test under runc and crun, on cgroup v1 and v2.
func onEachRuntime(t *testing.T, test func(*scene)) {
	t.Helper()
	t.Parallel()
	for _, runtime := range []string{"runc", "crun"} {
		for _, view := range []testbed.View{testbed.V1, testbed.V2} {
			t.Run(runtime+"/"+string(view), func(t *testing.T) { test(sceneOn(t, runtime, view)) })
		}
	}
}

// each runs a subtest, with a scene of its own, for each case.
func each[Case any](t *testing.T, cases map[string]Case, test func(*scene, Case)) {
	t.Helper()
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(newScene(t), c) })
	}
}

// plain is a container that asks for nothing.
func (s *scene) plain() *testbed.Container {
	c := s.Container(s.host, s.image)
	c.Runtime = s.runtime
	return c
}

// gpu is a container that asks for all GPUs.
func (s *scene) gpu() *testbed.Container { return s.plain().Ask("all") }

// cli runs the program against the scene's host.
func (s *scene) cli(args ...string) testbed.Result {
	return testbed.Run(s.Hook, append([]string{"--host-root", s.host.Root}, args...)...)
}

// want compares an output with its lines.
func (s *scene) want(got string, lines ...string) {
	s.t.Helper()
	if want := strings.Join(lines, "\n"); got != want {
		s.t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func (s *scene) contains(got string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			s.t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func (s *scene) lacks(got string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if strings.Contains(got, part) {
			s.t.Errorf("want no %q in:\n%s", part, got)
		}
	}
}

// refused wants a start to fail, and the runtime to show these words of the hook's.
func (s *scene) refused(c *testbed.Container, parts ...string) {
	s.t.Helper()
	result := c.Run("true")
	if result.Err == nil {
		s.t.Fatalf("the container started; want a refusal with %q", parts)
	}
	s.contains(strings.ReplaceAll(result.Stderr, `\"`, `"`), append(parts, "gpu-hook: ")...)
}

// unchanged fails the test if, when the result is called, a tree differs from now.
func (s *scene) unchanged(trees ...testbed.Tree) func() {
	var before []map[string]string
	for _, tree := range trees {
		before = append(before, tree.Snapshot())
	}
	return func() {
		s.t.Helper()
		for i, tree := range trees {
			if changed := changes(before[i], tree.Snapshot()); len(changed) > 0 {
				s.t.Errorf("%s changed: %q", tree.Root, changed)
			}
		}
	}
}

// changes lists the paths that two snapshots disagree on.
func changes(before, after map[string]string) []string {
	both := maps.Clone(before)
	maps.Copy(both, after)
	maps.DeleteFunc(both, func(path, _ string) bool { return before[path] == after[path] })
	return slices.Sorted(maps.Keys(both))
}

// library builds a library for an image, which the probe reports as identity.
func library(soname, identity string) testbed.Binary {
	return testbed.Binary{SONAME: soname, Identity: identity}
}

// tool runs a program with some arguments fixed.
type tool []string

func (t tool) run(args ...string) testbed.Result {
	return testbed.Run(t[0], slices.Concat(t[1:], args)...)
}

func (t tool) with(args ...string) tool { return slices.Concat(t, args) }
