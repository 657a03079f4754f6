//go:build engines

package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/gpu-hook/gpu-hook/e2e/testbed"
)

const (
	podImage     = "localhost/image:latest"
	containerdV2 = `version = 2
# A comment of the site's.
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + podImage + `"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
`
	containerdV3 = `version = 3
[plugins.'io.containerd.cri.v1.images']
snapshotter = 'native'
pinned_images = {sandbox = '` + podImage + `'}
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
disable_apparmor = true
`
)

// containerd installs into this configuration, and starts the old daemon or the current one.
func (n *node) containerd(current bool, config string) (ctr, crictl tool) {
	n.root.Write("/etc/containerd/config.toml", config)
	gpuHook.run("install", "containerd").OK(n)
	testbed.Find(n, "containerd")
	path := "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	if current {
		path = n.Unpacked("new-docker").Path("usr/bin") + ":" + path
	}
	env := tool{"env", "-i", "PATH=" + path}
	ctr = env.with("ctr", "--namespace", "k8s.io")
	crictl = env.with(n.Unpacked("tools").Path("crictl"), "--timeout", "60s", "--runtime-endpoint", "unix:///run/containerd/containerd.sock")
	n.Daemon(testbed.Command(env[0], env.with("containerd")[1:]...), func() testbed.Result { return ctr.run("--timeout", "1s", "--connect-timeout", "1s", "version") })
	load := ctr.with("images", "import", "--snapshotter", "native")
	if current {
		load = load.with("--local")
	}
	load.run(n.imageArchive()).OK(n)
	return ctr, crictl
}

// imageArchive is the scene's image as `docker save` would write it. Like
// NVIDIA's images, it asks for all GPUs.
func (n *node) imageArchive() string {
	archive := n.Tree("archive")
	archive.Copy(n.Tar(n.image), "layer.tar")
	archive.Write("config.json", fmt.Sprintf(`{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]},
		"config": {"Env": ["PATH=/usr/local/bin:/usr/bin", "NVIDIA_VISIBLE_DEVICES=all"], "Cmd": ["sleep", "600"]}}`, runtime.GOARCH, sha256.Sum256([]byte(archive.Read("layer.tar")))))
	archive.Write("manifest.json", `[{"Config": "config.json", "RepoTags": ["`+podImage+`"], "Layers": ["layer.tar"]}]`)
	return n.Tar(archive)
}

func TestEngineCtr(t *testing.T) {
	onEachDocker(t, func(n *node, current bool) {
		ctr, _ := n.containerd(current, containerdV2)
		run := ctr.with("run", "--rm", "--snapshotter", "native")
		wrapped := run.with("--runc-binary", "/usr/local/bin/gpu-hook-runc")
		n.want(run.run(podImage, "a", "probe", "load", "libcuda.so.1").OK(n), "absent")
		n.want(wrapped.run("--env", "NVIDIA_VISIBLE_DEVICES=0,1", podImage, "b", "cuda-app").OK(n), sees("2"))
		n.contains(wrapped.run("--env", "NVIDIA_VISIBLE_DEVICES=7", podImage, "c", "true").Stderr, "unknown GPU")
		if current {
			n.want(run.run("--device", "nvidia.com/gpu=1", podImage, "d", "cuda-app").OK(n), sees("1"))
		}
	})
}

// inPod starts a container as the kubelet would, with these fields in its
// configuration, and returns what it can load and open.
func (n *node) inPod(crictl tool, handler, fields string) string {
	n.t.Helper()
	files := n.Tree("pod")
	const hostNetwork = `"linux": {"security_context": {"namespace_options": {"network": 2}}}`
	const asks = `"annotations": {"gpu-hook.devices": "all"}`
	files.Write("pod.json", fmt.Sprintf(`{"metadata": {"name": "pod", "namespace": "test", "uid": "%d"}, %s, %s}`, len(files.Root)+len(fields), asks, hostNetwork))
	files.Write("container.json", fmt.Sprintf(`{"metadata": {"name": "app"}, "image": {"image": %q}, %s, %s %s}`, podImage, asks, fields, hostNetwork))
	pod := crictl.run("runp", "--runtime", handler, files.Path("pod.json")).OK(n)
	defer func() { crictl.run("rmp", "--force", pod).OK(n) }()
	n.lacks(crictl.run("inspectp", pod).OK(n), "/dev/nvidia")
	container := crictl.run("create", "--no-pull", pod, files.Path("container.json"), files.Path("pod.json")).OK(n)
	crictl.run("start", container).OK(n)
	return strings.Join(strings.Fields(crictl.run("exec", "--sync", container, "sh", "-c", "probe load libcuda.so.1 2>/dev/null; probe make 195:0 195:1 195:2 195:255").OK(n)), " ")
}

// What a device plugin's allocation becomes, with PASS_DEVICE_SPECS or with CDI.
const (
	allocatedNode = `"devices": [{"container_path": "/dev/nvidia1", "host_path": "/dev/nvidia1", "permissions": "rw"}],`
	allocatedCDI  = `"CDI_devices": [{"name": "nvidia.com/gpu=2"}],`
	grabsMore     = `"envs": [{"key": "NVIDIA_VISIBLE_DEVICES", "value": "0,1,2"}],`

	noGPU   = "absent denied denied denied denied"
	onlyOne = version + " denied allowed denied allowed"
)

func (n *node) awaitCRI(crictl tool) {
	n.Eventually(func() testbed.Result { return crictl.run("inspecti", podImage) })
}

func TestEngineKubernetes(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string]struct {
		current bool
		config  string
	}{"old": {false, containerdV2}, "current, format 2": {true, containerdV2}, "current, format 3": {true, containerdV3}} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			_, crictl := n.containerd(setting.current, setting.config)
			n.awaitCRI(crictl)
			n.want(n.inPod(crictl, "gpu-hook", grabsMore), noGPU)
			n.want(n.inPod(crictl, "gpu-hook", allocatedNode+grabsMore), onlyOne)
			if setting.current {
				n.want(n.inPod(crictl, "", allocatedCDI+grabsMore), onlyOne)
			} else {
				n.want(n.inPod(crictl, "", ""), noGPU)
			}
		})
	}
}

func TestEngineContainerdBaseRuntimeSpec(t *testing.T) {
	n := newNode(t)
	var base map[string]any
	testbed.Must(n, json.Unmarshal([]byte(testbed.Run(testbed.Find(n, "ctr"), "oci", "spec").OK(n)), &base))
	base["hooks"] = json.RawMessage(`{"createRuntime": [{"path": "/usr/bin/gpu-hook", "args": ["gpu-hook", "prestart"]}]}`)
	text, err := json.Marshal(base)
	testbed.Must(n, err)
	n.root.Write("/etc/containerd/base.json", string(text))
	_, crictl := n.containerd(false, containerdV2+`[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/base.json"
`)
	n.awaitCRI(crictl)
	n.want(n.inPod(crictl, "", grabsMore), noGPU)
	n.want(n.inPod(crictl, "", allocatedNode), onlyOne)
}
