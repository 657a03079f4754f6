package setup

import (
	"bytes"
	"path"

	"github.com/gpu-hook/gpu-hook/internal/engine"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
)

const (
	dockerConfig = "/etc/docker/daemon.json"
	// runtimeName is the wrapper's in Docker and in containerd.
	runtimeName = "gpu-hook"
)

func (in *installer) installDocker() error {
	if other := in.otherDockerHook(); other != "" {
		in.note("%s is NVIDIA's, so `docker run --gpus` stays theirs. Add --runtime gpu-hook to use this one instead.", other)
	} else {
		in.ownLink(path.Join(linkFolder, engine.DockerHookName), in.Program.Path)
	}
	err := in.editDocker(func(config *jsontree.Node, currentDefault string) {
		config.At("runtimes").Key(runtimeName).At("path").Set(wrapperPath(in.Runtime))
		switch {
		case currentDefault == runtimeName:
			in.Default, in.record.PreviousDefault = true, in.earlier.PreviousDefault
		case in.Default:
			in.record.PreviousDefault = currentDefault
			config.At("default-runtime").Set(runtimeName)
		}
	})
	if in.Default {
		// BuildKit takes no notice of the default runtime.
		in.ownFile("/etc/systemd/system/docker.service.d/gpu-hook.conf", []byte("[Service]\nEnvironment=DOCKER_BUILDKIT_RUNC_COMMAND="+wrapperPath(in.Runtime)+"\n"))
	}
	in.restart("docker")
	return err
}

func (in *installer) otherDockerHook() string {
	for _, folder := range daemonPath {
		if file := path.Join(folder, engine.DockerHookName); in.exists(file) && !in.isOwnLink(file) {
			return file
		}
	}
	return ""
}

func (in *installer) uninstallDocker() error {
	err := in.editDocker(func(config *jsontree.Node, currentDefault string) {
		if config.At("runtimes").Key(runtimeName).Delete(); config.At("runtimes").Empty() {
			config.At("runtimes").Delete()
		}
		if currentDefault == runtimeName {
			if config.At("default-runtime").Delete(); in.earlier.PreviousDefault != "" {
				config.At("default-runtime").Set(in.earlier.PreviousDefault)
			}
		}
	})
	in.restart("docker")
	return err
}

// editDocker leaves the file, and its layout, alone if no setting changes.
func (in *installer) editDocker(edit func(config *jsontree.Node, currentDefault string)) error {
	text, err := in.read(dockerConfig)
	if err != nil {
		return err
	}
	config, unedited := jsontree.Parse(text), jsontree.Parse(text)
	var currentDefault string
	config.At("default-runtime").Get(&currentDefault)
	edit(config, currentDefault)
	edited, err := config.Encode("  ")
	if err != nil {
		return in.doesNotParse(dockerConfig, err)
	}
	before, _ := unedited.Encode("  ")
	in.record.CreatedConfig = in.record.CreatedConfig || text == nil
	switch {
	case config.Empty() && in.earlier.CreatedConfig:
		in.remove(dockerConfig)
	case !bytes.Equal(edited, before):
		in.write(dockerConfig, edited)
	}
	return nil
}
