package doctor

import (
	"io/fs"
	"os"
	"path"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
	"github.com/gpu-hook/gpu-hook/internal/image"
	"github.com/gpu-hook/gpu-hook/internal/inode"
	"github.com/gpu-hook/gpu-hook/internal/ldcache"
	"github.com/gpu-hook/gpu-hook/internal/loader"
	"github.com/gpu-hook/gpu-hook/internal/plan"
)

// onHost starts the Location of a file that is mounted from the host.
const onHost = "host:"

// view is an image as it would be once a plan is applied. Its maps go by paths
// with no links in them.
type view struct {
	root   *image.Root
	folder string
	// links holds the covers too, since each leads to a name in the driver folder.
	links   map[string]string
	covered map[string]bool
	binds   map[string]string
	files   map[string][]byte
	// imageLinks remembers the image's own, and "" for other names.
	imageLinks map[string]string
}

func newView(root *image.Root, p *plan.Plan) *view {
	v := &view{
		root: root, links: map[string]string{}, covered: map[string]bool{}, binds: map[string]string{},
		files: map[string][]byte{}, imageLinks: map[string]string{},
	}
	if p == nil {
		return v
	}
	v.folder = v.resolve(p.Folder.Destination)
	name := func(containerPath string) string {
		return path.Join(v.resolve(path.Dir(containerPath)), path.Base(containerPath))
	}
	for _, m := range p.Mounts {
		v.binds[name(m.Destination)] = m.Source
	}
	for _, l := range p.Links {
		v.links[name(l.Path)] = l.Target
	}
	for _, f := range p.Files {
		v.files[name(f.Path)] = f.Content
	}
	for _, m := range p.Covers {
		v.covered[m.Destination] = true
		v.links[v.resolve(m.Destination)] = m.Source
	}
	return v
}

// resolve gives a name to show. Reading still goes through the confined root.
func (v *view) resolve(containerPath string) string {
	resolved, _ := securejoin.SecureJoinVFS("/", containerPath, v) // a loop gives "", which is absent
	return resolved
}

func (v *view) hidden(resolved string) bool {
	return v.folder != "" && strings.HasPrefix(resolved, v.folder+"/")
}

// Readlink returns "" for anything but a link.
func (v *view) Readlink(name string) (string, error) {
	name = path.Clean(name)
	if target, planned := v.links[name]; planned || v.hidden(name) || v.files[name] != nil {
		return target, nil
	}
	if _, known := v.imageLinks[name]; !known {
		v.imageLinks[name] = v.root.Readlink(name)
	}
	return v.imageLinks[name], nil
}

// Lstat tells SecureJoin only of links; it walks on through anything else.
func (v *view) Lstat(name string) (fs.FileInfo, error) {
	if target, _ := v.Readlink(name); target == "" {
		return nil, unix.ENOENT
	}
	return link{}, nil
}

type link struct{ fs.FileInfo }

func (link) Mode() fs.FileMode { return fs.ModeSymlink }

func (v *view) readFile(containerPath string) []byte {
	resolved := v.resolve(containerPath)
	if content, planned := v.files[resolved]; planned || v.hidden(resolved) {
		return content
	}
	content, _ := v.root.ReadFile(resolved, ldcache.MaxSize) // the loader would go on without it too
	return content
}

func (v *view) readObject(containerPath string) (object *loader.Object, err error) {
	resolved := v.resolve(containerPath)
	if hostPath, bound := v.binds[resolved]; bound {
		file, err := os.Open(hostPath)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		parsed, err := elfinfo.Read(file)
		if err != nil {
			return nil, err
		}
		info, err := inode.Of(int(file.Fd()))
		if err != nil {
			return nil, err
		}
		return describe(onHost+hostPath, info.ID, parsed)
	}
	if v.hidden(resolved) {
		return nil, loader.ErrAbsent
	}
	err = v.root.ReadELF(resolved, func(h *image.Handle, parsed *elfinfo.File) error {
		object, err = describe(resolved, h.ID, parsed)
		return err
	})
	if image.Absent(err) {
		return nil, loader.ErrAbsent
	}
	return object, err
}

func describe(location string, id inode.ID, file *elfinfo.File) (*loader.Object, error) {
	wants, err := file.VersionsNeeded()
	if err != nil {
		return nil, err
	}
	offers, err := file.VersionsDefined()
	if err != nil {
		return nil, err
	}
	return &loader.Object{File: file, Location: location, ID: id, Wants: wants, Offers: offers}, nil
}
