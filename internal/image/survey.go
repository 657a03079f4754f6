package image

import (
	"slices"
	"strings"

	"github.com/gpu-hook/gpu-hook/internal/elfinfo"
)

// Wanted names what a plan will bring, so that a survey can see what is in its way.
type Wanted struct {
	Arch elfinfo.Arch
	// Libraries are looked for where the loader looks, Programs on the PATH.
	Libraries []string
	Programs  []string
	Paths     []string
	// Home is a folder at which the PATH may be cut short, if Programs can all be made there.
	Home string
	// Compat asks for compat packages; only those newer than Driver are read.
	Compat bool
	Driver string
	// StandIns are the SONAMEs that the host cannot supply.
	StandIns []string
	// General are SONAMEs that the image may have itself.
	General []string
}

// Spack's search paths can have a few hundred folders. A usual survey looks at
// under a thousand names, and one of such a path at about 10,000.
const (
	maxSearchFolders = 1024
	maxDepth         = 64
	maxLookups       = 50_000
)

// survey gathers Facts. It keeps its first error.
type survey struct {
	root  *Root
	facts *Facts
	// handles holds each folder that was asked for; nil if it is missing.
	handles map[string]*Handle
	// free holds names that ReadAhead has found missing.
	free map[*Handle][]string
	// compatFolders are the usual ones, once they are known.
	compatFolders []string
	lookups       int
	err           error

	// These are set by readLoader.
	arch elfinfo.Arch
	// ahead are the folders that the loader tries before its cache.
	ahead []searchFolder
}

func (r *Root) newSurvey() *survey {
	s := &survey{root: r, facts: &Facts{Folders: make(map[string]*Folder, 32)}, handles: make(map[string]*Handle, 32)}
	s.lookAt(DriverFolder, SpareFolder)
	return s
}

// Survey reads all that a plan needs to know, and changes nothing.
func (r *Root) Survey(wanted Wanted) (*Facts, error) {
	needsLoader := len(wanted.Libraries)+len(wanted.General) > 0
	s := r.begun
	r.begun = nil
	if s == nil || !needsLoader || s.arch != wanted.Arch {
		// What was read ahead may have faults that are none of this plan's.
		s.close()
		if s = r.newSurvey(); needsLoader {
			s.readLoader(wanted.Arch)
		}
	}
	defer s.close()

	if len(wanted.Programs) > 0 {
		s.surveyPath(wanted)
	}
	if needsLoader {
		s.surveyLibraries(wanted)
	}
	for _, containerPath := range wanted.Paths {
		s.lookAt(s.facts.Expand(containerPath))
	}
	return s.facts, s.err
}

func (s *survey) programFolders() []string {
	return s.folderList("PATH", strings.FieldsFunc(s.root.searchPath(), func(c rune) bool { return c == ':' }))
}

func (s *survey) surveyPath(wanted Wanted) {
	for _, folder := range s.programFolders() {
		s.facts.ProgramFolders = append(s.facts.ProgramFolders, folder)
		s.look(folder, wanted.Programs...)
		if found := s.facts.Folders[folder]; folder == wanted.Home && found.Base == folder && found.Access == Writable && len(found.Entries) == 0 {
			return
		}
	}
}

func (s *survey) surveyLibraries(wanted Wanted) {
	if wanted.Compat {
		s.findCompat(wanted.Driver)
	}
	s.findStandIns(wanted)
	s.findGeneral(wanted)
	names := slices.Clone(wanted.Libraries)
	for _, compat := range s.facts.Compat {
		for _, companion := range compat.Companions {
			if !slices.Contains(names, companion.SONAME) {
				names = append(names, companion.SONAME)
			}
		}
	}
	s.findRivals(names)
}

func (s *survey) close() {
	if s == nil {
		return
	}
	for _, h := range s.handles {
		if h != nil {
			h.Close()
		}
	}
}
