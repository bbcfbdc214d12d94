package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/busd/busd/api"
	pb "github.com/busd/busd/broker/hostpb"
)

// A key is hot if it is among the maxHotKeys hottest, and has minHotShare of the sends.
const maxHotKeys, minHotShare = 10, 0.01

// hotKeys joins what the nodes in reach have seen of some queues and topics, hottest first.
func (b *Broker) hotKeys(ctx context.Context, entities ...uint64) map[uint64][]*api.KeyShare {
	request, samples := &pb.KeysRequest{Entities: entities}, map[uint64][]*pb.KeySample{}
	for _, answer := range askEach(b.nodes(), func(_ string, node grpc.ClientConnInterface) (*pb.KeySamples, error) {
		return askWatcher(ctx, b, node, request, watcher.GetKeys, pb.WatchClient.GetKeys)
	}) {
		for _, sample := range answer.Samples {
			samples[sample.Entity] = append(samples[sample.Entity], sample)
		}
	}
	hot := map[uint64][]*api.KeyShare{}
	for id, all := range samples {
		hot[id] = hottest(all)
	}
	return hot
}

func hottest(samples []*pb.KeySample) []*api.KeyShare {
	var weight float64
	for _, sample := range samples {
		weight += sample.Weight
	}
	byText := map[string]*api.KeyShare{}
	for _, sample := range samples {
		for _, k := range sample.Keys {
			byText[k.Key] = &api.KeyShare{Key: k.Key, Fragment: k.Fragment, Share: byText[k.Key].GetShare() + k.Share*sample.Weight/weight}
		}
	}
	maps.DeleteFunc(byText, func(_ string, k *api.KeyShare) bool { return k.Share < minHotShare })
	return firstOf(slices.SortedFunc(maps.Values(byText), func(a, b *api.KeyShare) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), strings.Compare(a.Key, b.Key))
	}), maxHotKeys)
}

func (w watcher) GetKeys(_ context.Context, request *pb.KeysRequest) (*pb.KeySamples, error) {
	response := &pb.KeySamples{}
	for _, id := range request.Entities {
		e := w.entityByID(id)
		if e == nil {
			continue
		}
		if keys, weight := w.sampler.Keys(&e.traffic.keys); weight > 0 {
			sample := &pb.KeySample{Entity: id, Weight: weight}
			for _, k := range keys {
				sample.Keys = append(sample.Keys, &api.KeyShare{Key: strings.ToValidUTF8(k.Text, "\uFFFD"), Fragment: k.Fragment, Share: k.Weight / weight})
			}
			response.Samples = append(response.Samples, sample)
		}
	}
	return response, nil
}
