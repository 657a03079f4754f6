package e2e

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// oneLine checks the form of every failure.
func (s *scene) oneLine(stderr string, parts ...string) {
	s.t.Helper()
	if !strings.HasPrefix(stderr, "gpu-hook: ") || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, "; ") {
		s.t.Errorf("want one line with a cause and a fix, got %q", stderr)
	}
	s.contains(stderr, parts...)
}

func TestFailuresNameTheCauseAndTheFix(t *testing.T) {
	type failure struct {
		cause func(*scene, *testbed.Container)
		words []string
	}
	libcuda := testbed.SystemFolder + "/libcuda.so." + version
	each(t, map[string]failure{
		"an unknown index": {func(_ *scene, c *testbed.Container) { c.Ask("3") }, []string{`unknown GPU "3"`, "from 0 to 2"}},
		"an unknown UUID":  {func(_ *scene, c *testbed.Container) { c.Ask("0,GPU-f\n\x1b[2J") }, []string{`"GPU-f\n\x1b[2J"`, "gpu-hook list"}},
		"an unknown capability": {
			func(_ *scene, c *testbed.Container) { c.Setenv("NVIDIA_DRIVER_CAPABILITIES=compute,cuda") },
			[]string{"NVIDIA_DRIVER_CAPABILITIES", `"cuda"`, "compute,utility,graphics"},
		},
		"no driver":    {func(s *scene, _ *testbed.Container) { s.host.Remove("/sys", "/proc") }, []string{"no GPU kernel module", "install or load"}},
		"no libraries": {func(s *scene, _ *testbed.Container) { s.host.Remove("/usr") }, []string{"libnvidia-ml.so." + version + " is not on the host"}},
		"a half-finished upgrade": {
			func(s *scene, _ *testbed.Container) { s.host.LoadModule("535.161.07") },
			[]string{"535.161.07", version, "reboot"},
		},
		"an emptied library":         {func(s *scene, _ *testbed.Container) { s.host.Write(libcuda, "") }, []string{libcuda, "not an ELF file", "install the nvidia driver again"}},
		"no UVM node":                {func(s *scene, _ *testbed.Container) { s.host.Remove("/dev/nvidia-uvm") }, []string{"/dev/nvidia-uvm is missing", "gpu-hook prepare"}},
		"no root path":               {func(_ *scene, c *testbed.Container) { c.Root = nil }, []string{"config.json", "root.path is missing"}},
		"the host's mount namespace": {func(*scene, *testbed.Container) {}, []string{"shares the host's mount namespace"}},
	}, func(s *scene, f failure) {
		c := s.gpu()
		f.cause(s, c)
		c.Save()
		defer s.unchanged(s.host.Tree, s.image)()

		// This is runc's own code for calling a hook.
		hook := (*c.Prestart())[0]
		timeout := time.Minute
		state := &specs.State{Version: specs.Version, ID: c.ID, Status: specs.StateCreating, Pid: s.sleeper(), Bundle: c.Bundle.Root}
		err := configs.Hooks{configs.Prestart: {configs.NewCommandHook(&configs.Command{Path: hook.Path, Args: hook.Args, Timeout: &timeout})}}.Run(configs.Prestart, state)
		if exit := new(exec.ExitError); !errors.As(err, &exit) || exit.ExitCode() != 1 {
			s.t.Fatalf("want exit status 1, got %v", err)
		}
		_, stderr, _ := strings.Cut(err.Error(), "stdout: , stderr: ")
		s.oneLine(stderr, f.words...)
	})
}

// sleeper is a process in the bed's own namespaces.
func (s *scene) sleeper() (pid int) {
	command := testbed.Command("sleep", "300")
	testbed.Must(s, command.Start())
	s.Cleanup(func() {
		testbed.Must(s, command.Process.Kill())
		_ = command.Wait() // reports the kill
	})
	return command.Process.Pid
}

func TestBadStateAndBadSpec(t *testing.T) {
	s := newScene(t)
	broken := s.Tree("bundle")
	broken.Write("config.json", `{"root": {"path": "rootfs"}, "process": {"env": "A=1"}}`)
	c := s.gpu()
	c.Save()
	for state, cause := range map[string]string{
		``:                                    "unexpected end of JSON",
		`{"pid": 1`:                           "unexpected end of JSON",
		`{"pid": 1}`:                          "names no bundle",
		`{"bundle": "` + c.Bundle.Root + `"}`: "names no process",
		`{"pid": 1, "bundle": "/no/bundle"}`:  "no such file",
		`{"pid": 1, "bundle": "` + broken.Root + `"}`:          "cannot unmarshal string",
		`{"pid": 99999999, "bundle": "` + c.Bundle.Root + `"}`: "process 99999999",
	} {
		command := testbed.Command(s.Hook, "prestart", "--host-root", s.host.Root)
		command.Stdin = strings.NewReader(state)
		result := testbed.Finish(command)
		if result.Err == nil {
			t.Errorf("%q was accepted", state)
		}
		s.oneLine(result.Stderr, cause)
	}
}

// journal listens where the system's logger would, in the bed's own /dev. The
// result returns the next message.
func (s *scene) journal() func() string {
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: "/dev/log"})
	testbed.Must(s, err)
	s.Cleanup(func() { socket.Close() })
	testbed.Must(s, os.Chmod("/dev/log", 0o666))
	return func() string {
		testbed.Must(s, socket.SetReadDeadline(time.Now().Add(time.Minute)))
		for message := make([]byte, 1<<16); ; {
			n, err := socket.Read(message)
			testbed.Must(s, err)
			if text := string(message[:n]); strings.Contains(text, "gpu-hook[") {
				return text
			}
		}
	}
}

// crun throws a hook's output away, and reports only its exit code.
func TestAFailureReachesTheUserAndTheJournal(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		journal, c := s.journal(), s.plain().Ask("7")
		s.refused(c, "unknown GPU")
		s.contains(journal(), "container "+c.ID, `unknown GPU "7"`)
	})
}

// At this stage the container has its own root, and so its own /dev/log.
func TestAFailureInsideTheContainerReachesTheHostsJournal(t *testing.T) {
	onEachRuntime(t, func(s *scene) {
		journal, c := s.journal(), s.gpu()
		c.Hooks.Poststart, *c.Prestart() = *c.Prestart(), nil
		s.contains(c.Run("sleep", "1").Stderr, "gpu-hook: ")
		s.contains(journal(), "container "+c.ID)
	})
}
