package delta

import (
	"fmt"
	"slices"
)

// The Delta features that tarn uses.
const (
	featureColumnMapping   = "columnMapping"
	featureDeletionVectors = "deletionVectors"
	featureTimestampNTZ    = "timestampNtz"
	featureDomainMetadata  = "domainMetadata"
	featureCommitTimestamp = "inCommitTimestamp"
	featureInvariants      = "invariants"
)

// The protocol versions at which a table lists its features.
const (
	readerWithFeatures = 3
	writerWithFeatures = 7
)

func bindsReaders(feature string) bool {
	return feature == featureColumnMapping || feature == featureDeletionVectors || feature == featureTimestampNTZ
}

func bindsOnlyWriters(feature string) bool {
	return feature == featureDomainMetadata || feature == featureCommitTimestamp || feature == featureInvariants
}

func (p *protocol) has(feature string) bool { return slices.Contains(p.WriterFeatures, feature) }

// with returns a protocol that lists the feature: p itself if it already does.
func (p *protocol) with(feature string) *protocol {
	if p.has(feature) {
		return p
	}
	grown := *p
	grown.WriterFeatures = append(slices.Clip(p.WriterFeatures), feature)
	if bindsReaders(feature) {
		grown.MinReaderVersion = readerWithFeatures
		grown.ReaderFeatures = append(slices.Clip(p.ReaderFeatures), feature)
	}
	return &grown
}

// checkFeatures refuses a table that needs anything tarn does not do. Writer
// features count too, since whoever opens a table may commit and vacuum.
func (p *protocol) checkFeatures() error {
	for _, feature := range slices.Concat(p.ReaderFeatures, p.WriterFeatures) {
		if !bindsReaders(feature) && !bindsOnlyWriters(feature) {
			return fmt.Errorf("the Delta feature %q is not supported", feature)
		}
	}
	return nil
}

func (p *protocol) checkVersions() error {
	if (p.MinReaderVersion != 1 && p.MinReaderVersion != readerWithFeatures) || p.MinWriterVersion != writerWithFeatures {
		return fmt.Errorf("the Delta protocol with reader version %d and writer version %d is not supported",
			p.MinReaderVersion, p.MinWriterVersion)
	}
	return nil
}
