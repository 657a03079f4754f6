//go:build engines

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

// dist runs `make dist` into a folder of the scene's.
func (s *scene) dist(archs string) testbed.Tree {
	folder := s.Tree("dist")
	testbed.Run("make", "-C", testbed.Repository(s), "dist", "DIST="+folder.Root, "ARCHS="+archs).OK(s)
	return folder
}

func (s *scene) only(tree testbed.Tree, pattern string) string {
	s.t.Helper()
	found, _ := filepath.Glob(tree.Path(pattern))
	if len(found) != 1 {
		s.t.Fatalf("want one %s, got %q", pattern, found)
	}
	return found[0]
}

func TestPackagesAreCompleteAndReproducible(t *testing.T) {
	s := newScene(t)
	first := s.dist("amd64 arm64 ppc64le")
	testbed.Run("env", "-C", first.Root, "sha256sum", "--check", "SHA256SUMS").OK(s)
	for line := range strings.Lines(s.dist("arm64").Read("SHA256SUMS")) {
		s.contains(first.Read("SHA256SUMS"), line)
	}
	for _, arch := range [][3]string{{"amd64", "x86_64", "amd64"}, {"arm64", "aarch64", "arm64"}, {"ppc64el", "ppc64le", "ppc64le"}} {
		unpacked := s.Tree("unpacked")
		for _, listing := range []testbed.Result{
			testbed.Run("dpkg-deb", "--contents", s.only(first, "*_"+arch[0]+".deb")),
			testbed.Run(testbed.Find(s, "rpm"), "-qlp", s.only(first, "*."+arch[1]+".rpm")),
			testbed.Run("tar", "-C", unpacked.Root, "-xvf", s.only(first, "*_"+arch[2]+".tar.gz")),
		} {
			s.contains(listing.OK(s), "usr/bin/gpu-hook", "usr/share/gpu-hook/hooks.d/gpu-hook.json", "system/gpu-hook-link@.service",
				"system/gpu-hook-cdi.service", "man1/gpu-hook.1", "completions/gpu-hook", "/_gpu-hook")
			s.lacks(listing.Stdout, "etc/", "containers/oci")
		}
		if size := len(unpacked.Read("/usr/bin/gpu-hook")); size >= 8<<20 {
			t.Errorf("the %s binary has %d bytes", arch[0], size)
		}
	}
}

// debian is a clean system with the scene's driver. Its shell sees neither the
// checkout nor the machine's programs.
func (s *scene) debian() (root testbed.Tree, shell tool) {
	s.Boot(s.host)
	root = s.Tree("debian")
	s.Overlay(root.Root, s.Unpacked("debian").Root)
	testbed.Run("cp", "-a", s.host.Path("/usr"), root.Root).OK(s)
	const enter = `cd "$0"; for folder in /proc /sys /dev "$1"; do mkdir -p ".$folder"; mount --rbind "$folder" ".$folder"; done
		mkdir -p old; pivot_root . old; umount -l /old; exec env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin sh -ec "$2"`
	return root, tool{"unshare", "--mount", "sh", "-ec", enter, root.Root, s.Dir}
}

// runsWithHookFile does the main job with the hook that an installed hook file names.
func (s *scene) runsWithHookFile(root testbed.Tree, shell tool, prefix string) {
	s.t.Helper()
	path := regexp.MustCompile(`"path": "(.*)"`).FindStringSubmatch(root.Read(prefix + "/share/gpu-hook/hooks.d/gpu-hook.json"))[1]
	s.want(path, prefix+"/bin/gpu-hook")
	s.contains(root.Read(prefix+"/lib/systemd/system/gpu-hook-link@.service"), "ExecStart="+path+" link")
	c := s.Container(testbed.Host{}, s.image).Ask("0,2")
	(*c.Prestart())[0].Path = path
	c.Command("cuda-app")
	s.want(shell.run("runc run --bundle "+c.Bundle.Root+" test").OK(s), sees("2"))
}

func TestPackageInACleanDebian(t *testing.T) {
	s := newScene(t)
	deb := s.only(s.dist(runtime.GOARCH), "*.deb")
	root, shell := s.debian()
	etc := testbed.Tree{T: s, Root: root.Path("/etc")}
	before := filesOf(etc)
	shell.run("dpkg -i " + deb).OK(s)
	s.want(strings.Join(changes(before, filesOf(etc)), " "), "")
	s.runsWithHookFile(root, shell, "/usr")

	shell.run("gpu-hook install docker --default; gpu-hook install containerd; gpu-hook install podman --force; dpkg -i " + deb).OK(s)
	s.contains(etc.Read("docker/daemon.json"), "gpu-hook") // an upgrade keeps the set-up
	shell.run("dpkg -r gpu-hook").OK(s)
	s.want(strings.Join(changes(before, filesOf(etc)), " ")+shell.run("find /usr -name '*gpu-hook*' -o -lname '*gpu-hook*'").OK(s), "")
}

func TestPackageFromAClone(t *testing.T) {
	s := newScene(t)
	clone := s.Tree("clone")
	testbed.Run("git", "-c", "safe.directory=*", "clone", "--quiet", "file://"+testbed.Repository(s), clone.Root).OK(s)
	root, shell := s.debian()
	install := tool{"make", "-C", clone.Root, "install", "DESTDIR=" + root.Root}
	s.contains(install.run("PREFIX=/opt/a b").Stderr, "PREFIX may hold only")
	install.run("PREFIX=/opt/gpu").OK(s)
	clone.Remove(".")
	s.runsWithHookFile(root, shell, "/opt/gpu")
}

func TestPackageRemovalLeavesARunningDockerWorking(t *testing.T) {
	n := newNode(t)
	rpm := tool{testbed.Find(n, "rpm"), "--dbpath", n.Tree("rpmdb").Root, "--nodeps"}
	rpm.run("--install", "--force-debian", n.only(n.dist(runtime.GOARCH), "*.rpm")).OK(n)
	gpuHook.run("install", "docker", "--default").OK(n)
	docker := n.docker(true)
	docker.run("run", "--detach", "--name", "job", "--network", "none", "--gpus", "1", "image", "sleep", "600").OK(n)

	n.contains(rpm.run("--erase", "--force-debian", "gpu-hook").OK(n), "now leads to runc")
	if _, err := os.Stat("/usr/bin/gpu-hook"); err == nil {
		t.Error("the program is still there")
	}
	n.want(docker.run("exec", "job", "cuda-app").OK(n), sees("1"))
	docker.run("run", "--rm", "--network", "none", "image", "true").OK(n)
	docker.run("rm", "--force", "job").OK(n)

	testbed.Run(n.Hook, "install", "docker").OK(n)
	if target, _ := os.Readlink("/usr/local/bin/gpu-hook-runc"); target != n.Hook {
		t.Errorf("after a new install the wrapper leads to %q", target)
	}
}

// Emulated: the arm64 hook, on Debian's arm64 driver, judged by the arm64 loader.
func TestPackageForArm64(t *testing.T) {
	s := sceneOn(t, "runc", testbed.V1)
	qemu, unpacked := testbed.Find(s, "qemu-aarch64-static"), s.Tree("unpacked")
	testbed.Run("tar", "-C", unpacked.Root, "-xf", s.only(s.dist("arm64"), "*.tar.gz")).OK(s)
	s.host, s.image = s.EmptyHost(), s.Tree("image")
	s.AddPackages(s.host.Tree, "nvidia-arm64")
	s.host.LoadModule(strings.TrimPrefix(filepath.Base(s.only(s.host.Tree, "/usr/lib/*/nvidia/current/libcuda.so.535*")), "libcuda.so."), 0)
	s.AddPackages(s.image, "libc-arm64")
	s.image.Copy(qemu, "/qemu")
	testbed.Run(qemu, s.image.Path("/sbin/ldconfig"), "-r", s.image.Root).OK(s)

	c := s.gpu()
	hook := &(*c.Prestart())[0]
	hook.Path, hook.Args = qemu, append([]string{qemu, unpacked.Path("/usr/bin/gpu-hook")}, hook.Args[1:]...)
	s.contains(c.Run("/qemu", "/sbin/ldconfig", "-p").OK(s), "libcuda.so.1 (libc6,AArch64) => "+folder, "libc.so.6 (libc6,AArch64)")
	s.contains(c.Run("/qemu", "/lib/ld-linux-aarch64.so.1", "--preload", "libcuda.so.1", "--list", "/usr/bin/getconf").OK(s), "libcuda.so.1 => "+folder+"/libcuda.so.1")
}

func TestPackagedManualAndCompletions(t *testing.T) {
	s := newScene(t)
	packaging := testbed.Tree{T: s, Root: testbed.Repository(s) + "/packaging"}
	manual := testbed.Run("env", "MANWIDTH=400", "LC_ALL=C", testbed.Find(s, "man"), "--warnings", "-l", packaging.Path("gpu-hook.1"))
	s.want(manual.Stderr, "")
	bash := func(line string) string {
		const script = `. "$0"; read -ra COMP_WORDS <<<"$1"; [[ $1 != *" " ]] || COMP_WORDS+=(""); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gpu_hook "$COMP_WORDS"; echo "${COMPREPLY[*]}"`
		return testbed.Run("bash", "-c", script, packaging.Path("completion.bash"), s.Hook+" "+line).OK(s)
	}
	s.want(bash("install "), "podman crio docker containerd")
	s.want(bash("--debug env b"), "bwrap build")
	s.want(bash("install --root "), "")
	s.want(bash("li"), "list link")
	for command := range strings.FieldsSeq(bash("")) {
		s.contains(manual.Stdout, append(strings.Fields(bash(command+" --")), command)...)
		if !regexp.MustCompile(`(?s)DESCRIPTION:.*:\s*\n\s*\n +.*gpu-hook`).MatchString(s.cli(command, "--help").OK(s)) {
			t.Errorf("the help of %s has no example", command)
		}
	}

	functions := s.Tree("zsh")
	functions.Copy(packaging.Path("completion.zsh"), "_gpu-hook")
	const typeInto = `zmodload zsh/zpty; zpty shell zsh -fi
		zpty -w shell "path+=($1); fpath+=($0); autoload compinit; compinit -u -D; bindkey -s '^X' '^Aprint -r got: ^M'"
		for line in $'gpu-hook unin\tdo\t--dr\t' $'gpu-hook env pre\t'; do zpty -n -w shell "$line"$'\C-x'; zpty -r shell out $'*\ngot: *\n'; print -r "${out##*$'\n'got: }"; done`
	s.contains(testbed.Run(testbed.Find(s, "zsh"), "-fc", typeInto, functions.Root, s.Dir).OK(s), "gpu-hook uninstall docker --dry-run", "gpu-hook env preload")
}
