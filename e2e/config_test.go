package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const (
	configFile  = "/etc/gpu-hook/config.toml"
	listsFolder = "/etc/gpu-hook/lists/"
)

func TestApptainersListsWorkUnchanged(t *testing.T) {
	s := newScene(t)
	for _, name := range []string{"nvliblist.conf", "rocmliblist.conf"} {
		s.host.Copy(s.Unpacked("apptainer").Path("etc/apptainer/"+name), listsFolder+name)
	}
	s.host.AddAMD(3, 0)
	for _, soname := range []string{"libEGL.so.1", "libGL.so.1", "libnuma.so.1"} {
		s.host.AddLibrary(testbed.SystemFolder+"/"+soname+".0.0", library(soname, "the host's"))
	}
	s.host.Write(testbed.SystemFolder+"/libGLX.so.0", s.needingNewerGlibc(testbed.Binary{Source: "driver.c", SONAME: "libGLX.so.0"}))
	s.host.AddLibrary(testbed.SystemFolder+"/libnvidia-gtk3.so."+version, library("libnvidia-gtk3.so."+version, version))
	s.host.AddLibrary(testbed.SystemFolder+"/libnvidia-wfb.so.470.1", library("libnvidia-wfb.so.1", "an old driver's"))
	s.image.AddLibrary("/usr/lib/libGL.so.1", library("libGL.so.1", "the image's"))

	const script = "probe load libcuda.so.1 libGLX_nvidia.so.0 libnvidia-gtk3.so." + version + " libEGL.so.1 libGL.so.1 libGLX.so.0 libnvidia-wfb.so.1 libnuma.so.1"
	s.want(s.plain().Ask("nvidia/all").Sh(script+"; ls "+vulkanManifest), version, version, version, "the host's", "the image's", "absent", "absent", "absent", vulkanManifest)
	s.want(s.plain().Ask("amd/all").Sh("probe load libnuma.so.1 libEGL.so.1"), "the host's", "absent")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const list = "# The site's own\n[compute]\nlibsite.so\n/opt/site/bin/site-smi\n/opt/site/licence.txt"
	const config = "# Ours\nlibrary_folders = [\"/opt/site/lib\"]\nexclude = [\"libnvidia-opencl*\", \"nvidia-smi\"]"
	each(t, map[string]func(string) string{
		"clean":             func(text string) string { return text + "\n" },
		"no last newline":   func(text string) string { return text },
		"CRLF":              func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") + "\r\n" },
		"a byte-order mark": func(text string) string { return "\ufeff" + text },
		"stray spaces":      func(text string) string { return " " + strings.ReplaceAll(text, "\n", " \t\n\n  ") + "  # why\n" },
	}, func(s *scene, save func(string) string) {
		s.host.Write(listsFolder+"site.list", save(list))
		s.host.Write(listsFolder+"site.list.bak", "not, a list")
		s.host.Write(configFile, save(config))
		s.host.AddLibrary("/opt/site/lib/libsite.so.3.1", library("libsite.so.3", "site"))
		s.host.Copy(s.host.Path("/usr/bin/nvidia-smi"), "/opt/site/bin/site-smi")
		s.host.Write("/opt/site/licence.txt", "licence\n")
		s.want(s.gpu().Sh("probe load libsite.so.3 libnvidia-opencl.so.1; site-smi; command -v nvidia-smi || cat /opt/site/licence.txt"), "site", "absent", smiOutput, "licence")
	})
}

func TestBadConfigurationNamesTheFileAndLine(t *testing.T) {
	type bad struct{ file, text, words string }
	each(t, map[string]bad{
		"an unknown key":     {configFile, "\nlibrary_folder = []\n", `config.toml:2: unknown key "library_folder"`},
		"the wrong type":     {configFile, "\n\nexclude = 3\n", "config.toml:3:"},
		"a relative folder":  {configFile, "\ndriver_root = \"run/nvidia\"\n", "config.toml:2:"},
		"bad TOML":           {configFile, "driver_root = /run\n", "config.toml:1:"},
		"a bad added entry":  {configFile, `add = ["liba.so", "lib/b.so"]`, "config.toml, add:2:"},
		"UTF-16":             {configFile, "\xff\xfea\x00", "not UTF-8"},
		"two entries a line": {listsFolder + "a.list", "liba.so\nlibb.so libc.so\n", "a.list:2:"},
		"commas":             {listsFolder + "a.list", "liba.so,libb.so\n", "a.list:1:"},
		"an unknown section": {listsFolder + "a.conf", "#\r\n[cuda]\r\n", "a.conf:2:"},
	}, func(s *scene, b bad) {
		s.host.Write(b.file, b.text)
		s.oneLine(s.cli("list").Stderr, b.words)
		s.plain().Sh("true")
	})
}

func TestRootsAndPolicies(t *testing.T) {
	s := newScene(t)
	s.host.Mkdir("/srv/nodes")
	s.host.Mkdir("/srv/driver")
	testbed.Must(s, os.Rename(s.host.Path("/dev"), s.host.Path("/srv/nodes/dev")))
	s.host.InstallLibraries("/srv/driver/usr/lib64", version)
	s.host.InstallPrograms("/srv/driver/opt/tools")
	s.host.AddLibrary("/srv/driver/usr/lib64/libadded.so.1", library("libadded.so.1", "added"))
	s.host.Write(configFile, `driver_root = "/srv/driver"
device_root = "/srv/nodes"
program_folders = ["/opt/tools"]
add = ["libadded.so"]
warn_on_requirements = true
trust_kubernetes_requests = true
`)
	c := s.plain().Setenv("NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_REQUIRE_CUDA=cuda>=99").Annotate("io.kubernetes.cri.container-type", "container")
	s.want(c.Sh("nvidia-smi; probe load libadded.so.1"), smiOutput, "added")
	s.contains(c.Log(), "cuda>=99")
	s.contains(s.cli("plan", c.Bundle.Root).OK(s), "/srv/driver/usr/lib64/libcuda.so.")
}

func TestASiteAddsNamesToABuiltInEntry(t *testing.T) {
	s := newScene(t)
	s.host.Write(configFile, `add = ["libnvidia-cfg.so alias=libsite.so"]`)
	s.want(s.gpu().Sh("probe load libsite.so"), version)
}

func TestABrokenConfigurationStopsNoPodThatHasNoGPU(t *testing.T) {
	s := newScene(t)
	s.host.Write(configFile, "typo = 1")
	c := s.plain().Setenv("NVIDIA_VISIBLE_DEVICES=all").Annotate("io.kubernetes.pod.namespace", "x")
	s.want(s.openable(c), "")
	s.contains(c.Log(), "unknown key")
}
