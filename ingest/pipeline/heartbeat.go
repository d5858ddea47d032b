package pipeline

import (
	"context"

	"tarn/ingest/repair"
	"tarn/ingest/source/kafka"
	"tarn/ingest/spec"
)

// heartbeatOf returns how to look for the heartbeats of the connector that writes a topic.
func (m *Manager) heartbeatOf(connectionName, topic string) func(context.Context) (repair.Heartbeat, error) {
	prefix, _, _ := spec.SplitName(topic)
	return func(ctx context.Context) (repair.Heartbeat, error) {
		connection, err := m.env.Catalog.Connection(connectionName)
		if err != nil || prefix == "" {
			return repair.Heartbeat{}, err
		}
		lookout, err := kafka.NewLookout(connection.Options)
		if err != nil {
			return repair.Heartbeat{}, withoutSecrets(err, connection)
		}
		defer lookout.Close()
		beats, err := lookout.Heartbeats(ctx, []string{prefix})
		return repair.Heartbeat(beats[prefix]), withoutSecrets(err, connection)
	}
}
