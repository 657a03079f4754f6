package request

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/jsontree"
)

// maxDocument bounds the state and the spec. 2,000 mounts take under 1 MiB.
const maxDocument = 4 << 20

// Spec is the part of specs.Spec that this program reads.
type Spec struct {
	// Source is the whole document.
	Source []byte `json:"-"`

	Annotations map[string]string
	Hooks       struct{ Prestart, CreateRuntime, CreateContainer []specs.Hook }
	Root        specs.Root
	Mounts      []specs.Mount
	Process     struct {
		Args []string
		Env  []string
		Cwd  string
		User struct {
			UID            uint32
			AdditionalGids []uint32
		}
		Capabilities struct{ Bounding []string }
	}
	Linux struct {
		Devices     []specs.LinuxDevice
		Resources   struct{ Devices []specs.LinuxDeviceCgroup }
		UIDMappings []specs.LinuxIDMapping
		GIDMappings []specs.LinuxIDMapping
		Namespaces  []specs.LinuxNamespace
		MaskedPaths []string
		MountLabel  string
		CgroupsPath string
	}
}

// ReadState decodes the state that a runtime writes to a hook.
func ReadState(r io.Reader) (specs.State, error) {
	var state specs.State
	_, err := decode(r, &state)
	switch {
	case err != nil:
	case state.Bundle == "":
		err = errors.New("it names no bundle")
	default:
		return state, nil
	}
	return state, fmt.Errorf("read the container's state from standard input: %w; have an OCI runtime call this as a %s or %s hook",
		err, configs.Prestart, configs.CreateRuntime)
}

// ReadSpec decodes a bundle's config.json.
func ReadSpec(bundle string) (*Spec, error) {
	return ReadSpecFile(filepath.Join(bundle, "config.json"), bundle)
}

// ReadSpecFile decodes a bundle's spec from a file of any name.
func ReadSpecFile(name, bundle string) (*Spec, error) {
	file, err := inode.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w; name the folder of an OCI bundle", err)
	}
	defer file.Close()
	return DecodeSpec(file, name, bundle)
}

// DecodeSpec reads the spec called name, and makes its paths absolute.
func DecodeSpec(r io.Reader, name, bundle string) (*Spec, error) {
	bundle, err := filepath.Abs(bundle)
	if err != nil {
		return nil, err
	}
	spec := new(Spec)
	if spec.Source, err = decode(r, spec); err == nil && spec.Root.Path == "" {
		err = errors.New("root.path is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("read %q: %w; correct it, or make a new one with `runc spec`", name, err)
	}
	absolute := func(path *string) {
		if !filepath.IsAbs(*path) {
			*path = filepath.Join(bundle, *path)
		}
	}
	absolute(&spec.Root.Path)
	for i := range spec.Mounts {
		m := &spec.Mounts[i]
		m.Destination = filepath.Join("/", m.Destination)
		if IsBind(*m) {
			absolute(&m.Source)
		}
	}
	return spec, nil
}

func decode(r io.Reader, into any) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, 4<<10))
	if _, err := data.ReadFrom(io.LimitReader(r, maxDocument+1)); err != nil {
		return nil, err
	}
	if data.Len() > maxDocument {
		return nil, fmt.Errorf("it is larger than %d MiB", maxDocument>>20)
	}
	return data.Bytes(), jsontree.Decode(bytes.TrimPrefix(data.Bytes(), []byte("\ufeff")), into)
}

// MakesNamespace reports whether the container gets a new namespace of this type.
func (s *Spec) MakesNamespace(kind specs.LinuxNamespaceType) bool {
	return slices.Contains(s.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
}

// HasOwnDev reports whether the spec gives the container a new tmpfs on /dev.
func (s *Spec) HasOwnDev() bool {
	for _, m := range slices.Backward(s.Mounts) {
		if m.Destination == "/dev" {
			return m.Type == "tmpfs" && !IsBind(m)
		}
	}
	return false
}

// IsBind reports whether a mount brings in a path of the host.
func IsBind(m specs.Mount) bool {
	return m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")
}

// UsualPath is the PATH of a container, or of a daemon, that was given none.
const UsualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Getenv returns a variable of the container. Docker appends its own after the
// image's, so the last one counts.
func (s *Spec) Getenv(name string) string {
	for _, variable := range slices.Backward(s.Process.Env) {
		if key, value, _ := strings.Cut(variable, "="); key == name {
			return value
		}
	}
	return ""
}

// RootIDs returns the container's root user and group, as the hook sees them.
func (s *Spec) RootIDs() (uid, gid int, err error) {
	convert := func(mappings []specs.LinuxIDMapping) (converted []configs.IDMap) {
		for _, m := range mappings {
			converted = append(converted, configs.IDMap{ContainerID: int64(m.ContainerID), HostID: int64(m.HostID), Size: int64(m.Size)})
		}
		return converted
	}
	config := configs.Config{UIDMappings: convert(s.Linux.UIDMappings), GIDMappings: convert(s.Linux.GIDMappings)}
	if len(config.UIDMappings) > 0 {
		config.Namespaces.Add(configs.NEWUSER, "")
	}
	if uid, err = config.HostRootUID(); err != nil {
		return 0, 0, err
	}
	gid, err = config.HostRootGID()
	return uid, gid, err
}
