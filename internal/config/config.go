// Package config reads /etc/gpu-hook. It trusts only what no user but root, or
// the caller, could have written.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/moby/sys/userns"
	"github.com/pelletier/go-toml/v2"
)

// Folder holds config.toml and lists/. Neither has to exist.
const Folder = "/etc/gpu-hook"

// Config is a site's settings. The zero value is the default.
type Config struct {
	// DriverRoot holds NVIDIA's files, and DeviceRoot a /dev with its nodes.
	DriverRoot folder `toml:"driver_root"`
	DeviceRoot folder `toml:"device_root"`
	// These are searched before the built-in ones.
	LibraryFolders []folder `toml:"library_folders"`
	ProgramFolders []folder `toml:"program_folders"`
	MPSFolder      folder   `toml:"mps_folder"`
	// Add holds lines of a list, and Exclude patterns of names and paths.
	Add     []string  `toml:"add"`
	Exclude []pattern `toml:"exclude"`

	// WarnOnRequirements starts a container whose NVIDIA_REQUIRE_* is not met.
	WarnOnRequirements bool `toml:"warn_on_requirements"`
	// TrustKubernetesRequests lets a pod's variables and annotations choose GPUs.
	TrustKubernetesRequests bool `toml:"trust_kubernetes_requests"`

	// Lists are the site's, in the order of their names.
	Lists []List `toml:"-"`
}

// List is the text of a list file.
type List struct{ Path, Text string }

// folder is an absolute path, or empty. It is a struct so that the decoder checks it.
type folder struct{ Path string }

func (f *folder) UnmarshalText(text []byte) error {
	if f.Path = strings.TrimSpace(string(text)); !path.IsAbs(f.Path) {
		return fmt.Errorf("%q is not an absolute path", text)
	}
	f.Path = path.Clean(f.Path)
	return nil
}

type pattern struct{ text string }

func (p *pattern) UnmarshalText(text []byte) error {
	p.text = strings.TrimSpace(string(text))
	if _, err := path.Match(p.text, ""); err != nil {
		return fmt.Errorf("%q is no shell pattern", text)
	}
	return nil
}

// Excludes reports whether the site leaves out a file that has any of these names.
func (c *Config) Excludes(names ...string) bool {
	for _, p := range c.Exclude {
		for _, name := range names {
			if matched, _ := path.Match(p.text, name); matched {
				return true
			}
		}
	}
	return false
}

// Load reads the settings; locate leads to a path of the host.
func Load(locate func(string) string) (*Config, error) {
	c := new(Config)
	if err := checkOwner(locate(Folder)); err != nil {
		return c, ignoreAbsent(err)
	}
	file := locate(Folder + "/config.toml")
	text, err := readText(file)
	if err == nil {
		err = c.decode(file, text)
	}
	if err = ignoreAbsent(err); err != nil {
		return nil, err
	}
	if len(c.Add) > 0 {
		c.Lists = append(c.Lists, List{Path: file + ", add", Text: strings.Join(c.Add, "\n")})
	}

	lists := locate(Folder + "/lists")
	if err := checkOwner(lists); err != nil {
		return c, ignoreAbsent(err)
	}
	entries, err := os.ReadDir(lists)
	if err != nil {
		return nil, fmt.Errorf("%w; make it a folder that anyone may read", err)
	}
	for _, entry := range entries {
		// Other names are what editors and package managers leave behind.
		if name := entry.Name(); name[0] != '.' && (path.Ext(name) == ".list" || path.Ext(name) == ".conf") {
			text, err := readText(locate(Folder + "/lists/" + name))
			if err != nil {
				return nil, err
			}
			c.Lists = append(c.Lists, List{Path: filepath.Join(lists, name), Text: string(text)})
		}
	}
	return c, nil
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (c *Config) decode(file string, text []byte) error {
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(c)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q; see gpu-hook(1) for the keys", file, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		file = fmt.Sprint(file, ":", line)
	}
	if err != nil {
		return fmt.Errorf("%s: %s; correct it", file, strings.TrimPrefix(err.Error(), "toml: "))
	}
	return nil
}

// maxFile is far above the largest list in use, of 2 KiB.
const maxFile = 1 << 20

func readText(file string) ([]byte, error) {
	if err := checkOwner(file); err != nil {
		return nil, err
	}
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile) {
		return nil, fmt.Errorf("%q is not a text file of at most %d MiB; remove it", file, maxFile>>20)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w; let anyone read it", err)
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%q is not UTF-8 text; save it as that", file)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// checkOwner matters because a list chooses what root mounts into containers.
func checkOwner(file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return fmt.Errorf("%w; correct it", err)
	}
	// In a rootless engine's user namespace, the host's root shows as nobody.
	const nobody = 65534
	owner, _ := info.Sys().(*syscall.Stat_t)
	strangers := info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && owner.Gid != 0 || owner.Uid != 0
	if os.Geteuid() == 0 && strangers && (owner.Uid != nobody || !userns.RunningInUserNS()) {
		return fmt.Errorf("users other than root can change %q; run chown root and chmod go-w on it", file)
	}
	return nil
}
