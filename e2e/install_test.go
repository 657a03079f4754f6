package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const (
	daemonJSON     = "/etc/docker/daemon.json"
	containerdTOML = "/etc/containerd/config.toml"
	hooksFolder    = "/usr/share/containers/oci/hooks.d/"
)

// nodeImage is a tree that is not booted, with gpu-hook and a current Podman.
func (s *scene) nodeImage() (root testbed.Tree, setUp func(args ...string) testbed.Result) {
	root = s.Tree("node")
	root.Write("/usr/bin/gpu-hook", "")
	root.Write("/var/lib/dpkg/status", "Package: podman\nStatus: install ok installed\nVersion: 5.4.2+ds1-2\n")
	return root, func(args ...string) testbed.Result { return testbed.Run(s.Hook, append(args, "--root", root.Root)...) }
}

// filesOf leaves out folders, which an uninstall does not remove.
func filesOf(tree testbed.Tree) map[string]string {
	files := tree.Snapshot()
	maps.DeleteFunc(files, func(_, description string) bool { return description[0] == 'd' })
	return files
}

func TestInstallIsSafeToRepeatAndToUndo(t *testing.T) {
	each(t, map[string]string{
		"podman": hooksFolder + "gpu-hook-precreate.json", "crio": hooksFolder + "gpu-hook.json", "docker": daemonJSON, "containerd": containerdTOML,
	}, func(s *scene, file string) {
		engine := s.t.Name()[strings.LastIndexByte(s.t.Name(), '/')+1:]
		root, setUp := s.nodeImage()
		before, same := filesOf(root), s.unchanged(root)
		s.contains(setUp("install", engine, "--dry-run").OK(s), "would write "+root.Path(file))
		s.want(setUp("uninstall", engine).OK(s), "Nothing to change.")
		same()

		s.lacks(setUp("install", engine).OK(s), "systemctl")
		s.contains(root.Read(file), "/bin/gpu-hook")
		s.lacks(root.Read(file), s.Dir, "default")
		same = s.unchanged(root)
		s.contains(setUp("install", engine).OK(s), "Nothing to change.")
		s.contains(testbed.Run(s.Hook, "doctor", "--devices", "auto", "--host-root", root.Root).OK(s), engine+" is set up")
		same()

		setUp("uninstall", engine).OK(s)
		s.want(strings.Join(changes(before, filesOf(root)), " "), "")
	})
}

func TestInstallKeepsDockersSettings(t *testing.T) {
	s := newScene(t)
	root, setUp := s.nodeImage()
	const original = `{"default-runtime": "nvidia", "big": 9007199254740993, "log-opts": {"tag": "<{{.Name}}>"}, "runtimes": {"nvidia": {"path": "theirs"}}}`
	// As a configuration manager may leave it: behind a link, and private.
	root.Write("/srv/daemon.json", "\ufeff"+original+"\r\n")
	root.Link(daemonJSON, "/srv/daemon.json")
	testbed.Must(s, os.Chmod(root.Path("/srv/daemon.json"), 0o600))
	settings := func(text string) (all map[string]any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		testbed.Must(s, decoder.Decode(&all))
		return all
	}

	setUp("install", "docker").OK(s)
	s.contains(root.Read("/srv/daemon.json"), `"default-runtime": "nvidia"`, `"theirs"`, "9007199254740993", "/usr/local/bin/gpu-hook-runc")
	s.contains(root.Snapshot()["/srv/daemon.json"], "-rw-------")
	setUp("install", "docker", "--default", "--runtime", "crun").OK(s)
	s.contains(root.Read("/srv/daemon.json"), `"default-runtime": "gpu-hook"`, "gpu-hook-crun")
	setUp("install", "docker").OK(s)
	setUp("uninstall", "docker").OK(s)
	if got := settings(root.Read("/srv/daemon.json")); !reflect.DeepEqual(got, settings(original)) {
		t.Errorf("the settings are now %v", got)
	}
}

func TestInstallKeepsContainerdsFile(t *testing.T) {
	type file struct{ text, plugin string }
	const runc = ".containerd.runtimes.runc]\r\n  runtime_type = 'io.containerd.runc.v2'\r\n  options = {SystemdCgroup = true} # as the kubelet has it"
	each(t, map[string]file{
		"format 1": {"disabled_plugins = []\r\n[plugins.cri" + runc, "cri"},
		"format 2": {"version = 2\n[plugins.'io.containerd.grpc.v1.cri'" + runc, "io.containerd.grpc.v1.cri"},
		"format 3": {"version = 3\n[plugins.'io.containerd.cri.v1.runtime'" + runc + "\n", "io.containerd.cri.v1.runtime"},
	}, func(s *scene, f file) {
		root, setUp := s.nodeImage()
		root.Write(containerdTOML, f.text)
		setUp("install", "containerd").OK(s)
		var config struct {
			Plugins map[string]struct {
				Containerd struct {
					Runtimes map[string]struct{ Options map[string]any }
				}
			}
		}
		testbed.Must(s, toml.Unmarshal([]byte(root.Read(containerdTOML)), &config))
		options := config.Plugins[f.plugin].Containerd.Runtimes["gpu-hook"].Options
		if options["SystemdCgroup"] != true || options["BinaryName"] != "/usr/local/bin/gpu-hook-runc" {
			s.t.Errorf("the handler's options are %v", options)
		}
		setUp("uninstall", "containerd").OK(s)
		s.want(root.Read(containerdTOML), f.text)
	})
}

func TestAFileThatDoesNotParseIsLeftAlone(t *testing.T) {
	type broken struct{ engine, file, text, words string }
	each(t, map[string]broken{
		"JSON":            {"docker", daemonJSON, "{\n\"debug\": true,\n}", "line 3"},
		"the wrong shape": {"docker", daemonJSON, `{"runtimes": []}`, `"runtimes" is not an object`},
		"TOML":            {"containerd", containerdTOML, "version = 2\n[plugins\n", "line 2"},
		"an inline table": {"containerd", containerdTOML, "version = 2\nplugins = {}\n", "cannot take another runtime"},
		"Podman's":        {"podman", "/etc/containers/containers.conf", "[engine]\nhooks_dir = /etc\n", "line 2"},
	}, func(s *scene, b broken) {
		root, setUp := s.nodeImage()
		root.Write(b.file, b.text)
		defer s.unchanged(root)()
		s.oneLine(setUp("install", b.engine).Stderr, b.file, b.words)
	})
}

func TestTwoEnginesShareWhatTheyBothNeed(t *testing.T) {
	s := newScene(t)
	root, setUp := s.nodeImage()
	root.Write("/usr/bin/crio", "")
	root.Write("/usr/bin/nvidia-container-runtime-hook", "NVIDIA's")
	s.contains(setUp("install", "podman").OK(s), "refuses Podman's precreate stage")
	setUp("install", "crio").OK(s)
	setUp("install", "docker").OK(s)
	setUp("uninstall", "podman").OK(s)
	setUp("uninstall", "docker").OK(s)
	files := filesOf(root)
	for file, want := range map[string]bool{
		hooksFolder + "gpu-hook.json": true, hooksFolder + "gpu-hook-precreate.json": false, "/usr/local/bin/gpu-hook-runc": true,
		"/usr/bin/nvidia-container-runtime-hook": true, "/usr/local/bin/nvidia-container-runtime-hook": false, daemonJSON: false,
	} {
		if _, got := files[file]; got != want {
			t.Errorf("%s: exists %t, want %t", file, got, want)
		}
	}
}

func TestDoctorFindsABrokenSetUp(t *testing.T) {
	s := newScene(t)
	s.host.Write("/usr/bin/gpu-hook", "")
	s.host.Write("/usr/bin/containerd", "")
	testbed.Run(s.Hook, "install", "docker", "--root", s.host.Root).OK(s)
	s.cli("cdi", "--output", s.host.Path("/etc/cdi")+"/").OK(s)
	s.contains(s.cli("doctor").OK(s), "docker is set up", "containerd is not set up", "gpu-hook install containerd")

	s.host.Write(daemonJSON, "{}")
	s.host.Remove("/usr/bin/gpu-hook")
	s.host.AddGPU(3, 3, testbed.H100)
	s.faults(nil, "has no runtime gpu-hook", "gpu-hook-runc is missing, or leads nowhere", "does not describe this host's GPUs")
}

func TestContainerdsFormatOutlivesOurLines(t *testing.T) {
	s := newScene(t)
	root, setUp := s.nodeImage()
	const later = "[plugins.'io.containerd.grpc.v1.cri'.registry]\n"
	setUp("install", "containerd").OK(s)
	root.Write(containerdTOML, root.Read(containerdTOML)+later)
	setUp("install", "containerd").OK(s)
	setUp("uninstall", "containerd").OK(s)
	s.want(root.Read(containerdTOML), "version = 2\n"+later)
}

func TestARepeatedInstallKeepsItsOptions(t *testing.T) {
	s := newScene(t)
	root, setUp := s.nodeImage()
	root.Remove("/var/lib/dpkg")
	for engine, options := range map[string][]string{"docker": {"--runtime", "crun", "--default"}, "podman": {"--force"}} {
		setUp(append([]string{"install", engine}, options...)...).OK(s)
		s.contains(setUp("install", engine).OK(s), "Nothing to change.")
	}
}

func TestHelpAfterAnOperandChangesNothing(t *testing.T) {
	s := newScene(t)
	root, setUp := s.nodeImage()
	defer s.unchanged(root)()
	for _, flag := range []string{"--help", "-h"} {
		s.contains(setUp("install", "docker", flag).OK(s), "USAGE:", "--dry-run")
	}
}

func TestInstallInAChrootWithNoProc(t *testing.T) {
	s := newScene(t)
	root, _ := s.nodeImage()
	root.Copy(s.Hook, "/usr/bin/gpu-hook")
	inside := tool{testbed.Find(s, "chroot"), root.Root, "gpu-hook"}
	s.contains(inside.run("install", "docker").OK(s), "gpu-hook-runc -> /usr/bin/gpu-hook")
	s.contains(inside.run("uninstall", "docker").OK(s), "remove "+daemonJSON)
}
