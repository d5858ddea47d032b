package registry

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"tarn/ingest/format/avro"
	"tarn/ingest/format/connect"
	"tarn/ingest/format/jsonschema"
	"tarn/ingest/format/protobuf"
)

// The encodings of a schema, as the format option spells them.
const (
	Avro     = "avro"
	Protobuf = "protobuf"
	JSON     = "json"
)

// maxReferences bounds the schemas that one refers to, directly or not. Together they may be maxAnswerBytes long.
const maxReferences = 1000

// Schema is a registered schema, compiled. It is safe for concurrent use.
type Schema struct {
	Encoding string
	types    *connect.Schema
	plan     connect.Plan
	file     *protobuf.File
	// size is the length of its text and its references'.
	size int
}

// Message returns the type of the schema's messages, which must not be changed, and how to read them
// unless they are JSON. A Protobuf schema holds several, and takes a path from CutPath.
func (s *Schema) Message(path []byte) (*connect.Schema, connect.Plan, error) {
	if s.file == nil {
		return s.types, s.plan, nil
	}
	indexes, _, err := new(sr.ConfluentHeader).DecodeIndex(path, connect.MaxDepth)
	if err != nil {
		return nil, nil, err
	}
	message, err := s.file.Message(indexes)
	if err != nil {
		return nil, nil, err
	}
	types, err := message.Connect()
	return types, message, err
}

// imports gathers the schemas that one refers to.
type imports struct {
	api     *sr.Client
	byName  map[string]string
	ordered []string // each after those that it needs
	seen    map[sr.SchemaReference]bool
	size    int
}

func (c *Client) load(ctx context.Context, id ID) (*Schema, error) {
	var found sr.SubjectSchema
	var err error
	if id == (ID{Number: id.Number}) {
		found.Schema, err = c.api.SchemaByID(ctx, int(id.Number))
	} else {
		found, err = c.api.SchemaByGUID(ctx, id.String())
	}
	if err := classify(found, err, "schema "+id.String()); err != nil {
		return nil, err
	}
	in := imports{api: c.api, byName: map[string]string{}, seen: map[sr.SchemaReference]bool{}, size: len(found.Schema.Schema)}
	if err := in.gather(ctx, found.References); err != nil {
		return nil, err
	}
	schema, err := in.compile(ctx, found.Schema)
	switch {
	case ctx.Err() != nil:
		return nil, outage(ctx.Err())
	case err != nil:
		return nil, fmt.Errorf("schema %s cannot be used: %w", id, err)
	}
	return schema, nil
}

// classify tells a registry that lacks a schema from one that did not answer.
func classify(found sr.SubjectSchema, err error, what string) error {
	switch {
	case isMissing(err):
		return fmt.Errorf("the schema registry has no %s", what)
	case err != nil:
		return outage(err)
	case found.Schema.Schema == "":
		return outage(fmt.Errorf("its answer about %s holds no schema; check %s", what, OptionURL))
	}
	return nil
}

func (in *imports) gather(ctx context.Context, references []sr.SchemaReference) error {
	for _, reference := range references {
		if in.seen[reference] {
			continue
		}
		if in.seen[reference] = true; len(in.seen) > maxReferences || in.size > maxAnswerBytes {
			return fmt.Errorf("its schema has more than %d references, or %d MB of them", maxReferences, maxAnswerBytes>>20)
		}
		// A subject that was deleted softly still serves the schemas that refer to it.
		found, err := in.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		if err := classify(found, err, fmt.Sprintf("version %d of subject %.200q, to which its schema refers", reference.Version, reference.Subject)); err != nil {
			return err
		}
		in.size += len(found.Schema.Schema)
		if err := in.gather(ctx, found.References); err != nil {
			return err
		}
		in.byName[reference.Name], in.ordered = found.Schema.Schema, append(in.ordered, found.Schema.Schema)
	}
	return nil
}

func (in *imports) compile(ctx context.Context, registered sr.Schema) (s *Schema, err error) {
	s = &Schema{size: in.size}
	switch registered.Type {
	case sr.TypeProtobuf:
		s.Encoding = Protobuf
		s.file, err = protobuf.Parse(ctx, registered.Schema, in.byName)
	case sr.TypeJSON:
		s.Encoding = JSON
		s.types, err = jsonschema.Parse(registered.Schema, in.byName)
	default:
		var plan *avro.Schema
		if plan, err = avro.Parse(registered.Schema, in.ordered...); err == nil {
			s.Encoding, s.plan = Avro, plan
			s.types, err = plan.Connect()
		}
	}
	return s, err
}
