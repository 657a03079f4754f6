package image

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// LoaderConfFile is where ldconfig starts reading.
const LoaderConfFile = "/etc/ld.so.conf"

// Real images have a dozen files of a few lines.
const (
	maxConfFiles = 256
	maxConfSize  = 64 << 10
)

// LoaderConf says how ldconfig, run in the container, would treat the driver.
type LoaderConf struct {
	// ReadsEntry means that it would come to LoaderConfEntry.
	ReadsEntry bool
	// Before are the folders that it would take first.
	Before []string
	// Entry is what LoaderConfEntry holds now.
	Entry string
}

// TakesConfEntry reports whether LoaderConfEntry can be written, and ldconfig made to read it.
func (f *Facts) TakesConfEntry() bool {
	return (f.Conf.ReadsEntry || f.Entry(LoaderConfFile) == Entry{}) && f.Replaceable(LoaderConfEntry) && f.Entry(LoaderConfEntry).Kind != Directory
}

func (s *survey) readLoaderConf() {
	budget := maxConfFiles
	s.readConfFile(LoaderConfFile, &budget)
	if s.facts.Entry(LoaderConfEntry).Kind == Regular {
		data, err := s.root.ReadFile(LoaderConfEntry, maxConfSize)
		s.ok(err)
		s.facts.Conf.Entry = string(data)
	}
}

// readConfFile follows ldconfig as far as LoaderConfEntry, which is nearly
// always the first file included.
func (s *survey) readConfFile(file string, budget *int) {
	conf := &s.facts.Conf
	if !s.spendConf(budget) {
		return
	}
	data, err := s.root.ReadFile(file, maxConfSize)
	if !s.ok(err) {
		return
	}
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		switch {
		case conf.ReadsEntry || s.err != nil:
			return
		case len(words) > 1 && words[0] == "include":
			for _, pattern := range words[1:] {
				s.includeConf(file, pattern, budget)
			}
		case len(words) > 0 && path.IsAbs(words[0]):
			folder, _, _ := strings.Cut(strings.TrimSpace(line), "=")
			if conf.Before = append(conf.Before, path.Clean(folder)); len(conf.Before) > maxSearchFolders {
				s.ok(fmt.Errorf("the image's %s names over %d folders; shorten it", LoaderConfFile, maxSearchFolders))
			}
		}
	}
}

func (s *survey) includeConf(from, pattern string, budget *int) {
	if !path.IsAbs(pattern) {
		pattern = path.Join(path.Dir(from), pattern)
	}
	if !s.spendConf(budget) {
		return
	}
	files := s.glob(pattern)
	if matches, _ := path.Match(pattern, LoaderConfEntry); matches {
		files = append(files, LoaderConfEntry)
	}
	slices.Sort(files)
	for _, file := range files {
		if s.facts.Conf.ReadsEntry = s.facts.Conf.ReadsEntry || file == LoaderConfEntry; s.facts.Conf.ReadsEntry || s.err != nil {
			return
		}
		s.readConfFile(file, budget)
	}
}

func (s *survey) spendConf(budget *int) bool {
	if *budget--; *budget < 0 {
		s.ok(fmt.Errorf("the image's %s has over %d includes; look for a loop there", LoaderConfFile, maxConfFiles))
	}
	return s.err == nil
}
