//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/tests/harness"
)

// slowestCommit waits until every change is in its table's log, and returns the longest that one took to get there.
// It reads the lake's files, so it neither asks nor disturbs the server.
func (w *workload) slowestCommit(t harness.T, locations map[string]string) (slowest time.Duration) {
	for _, topic := range w.topics {
		harness.Await(t, "the last commit of "+topic.table, func() error {
			took, err := topic.slowestCommit(t, locations[topic.table])
			slowest = max(slowest, took)
			return err
		})
	}
	return slowest
}

func (topic *topic) slowestCommit(t harness.T, location string) (slowest time.Duration, err error) {
	entries, err := filepath.Glob(filepath.Join(location, "_delta_log", "*.json"))
	require.NoError(t, err)
	covered := topic.loaded
	for _, entry := range entries {
		info, err := os.Stat(entry)
		require.NoError(t, err)
		for partition, offset := range committedOffsets(t, entry) {
			if offset > covered[partition] {
				slowest = max(slowest, info.ModTime().Sub(topic.sent[partition][covered[partition]]))
				covered[partition] = offset
			}
		}
	}
	for partition, sent := range topic.sent {
		if covered[partition] < len(sent) {
			return 0, fmt.Errorf("partition %d is committed up to %d of %d", partition, covered[partition], len(sent))
		}
	}
	return slowest, nil
}

// committedOffsets returns the next offset of each partition, if a log entry holds a checkpoint.
func committedOffsets(t harness.T, entry string) (offsets []int) {
	data, err := os.ReadFile(entry)
	require.NoError(t, err)
	for line := range bytes.Lines(data) {
		var action struct {
			DomainMetadata struct{ Domain, Configuration string }
		}
		require.NoError(t, json.Unmarshal(line, &action))
		if action.DomainMetadata.Domain != "tarn.checkpoint" {
			continue
		}
		var checkpoint struct {
			Position struct{ Partitions []struct{ Offset int } }
		}
		require.NoError(t, json.Unmarshal([]byte(action.DomainMetadata.Configuration), &checkpoint))
		for _, partition := range checkpoint.Position.Partitions {
			offsets = append(offsets, partition.Offset)
		}
	}
	return offsets
}

// watchFolders has the kernel report any use of the tables' folders. Its result counts the tables used so far.
func watchFolders(t harness.T, locations map[string]string) (touched func() int) {
	watcher, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, syscall.Close(watcher)) })
	tables := map[uint32]string{} // by watch
	for table, location := range locations {
		for _, folder := range []string{location, filepath.Join(location, "_delta_log")} {
			watch, err := syscall.InotifyAddWatch(watcher, folder, syscall.IN_ALL_EVENTS)
			require.NoError(t, err, "fs.inotify.max_user_watches must allow two for each table")
			tables[uint32(watch)] = table
		}
	}
	return func() int {
		used := map[string]bool{}
		for buffer := make([]byte, 1<<16); ; {
			size, err := syscall.Read(watcher, buffer)
			if errors.Is(err, syscall.EAGAIN) {
				return len(used)
			}
			require.NoError(t, err)
			for events := buffer[:size]; len(events) > 0; {
				used[tables[binary.NativeEndian.Uint32(events)]] = true
				events = events[syscall.SizeofInotifyEvent+binary.NativeEndian.Uint32(events[12:]):]
			}
		}
	}
}
