package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/busd/busd/api"
)

type statsView struct {
	Counts           countsView `json:"counts"`
	Rates            ratesView  `json:"rates"`
	OldestAgeSeconds float64    `json:"oldest_age_seconds"`
}

type ratesView struct {
	Sent         float64 `json:"sent"`
	Delivered    float64 `json:"delivered"`
	Completed    float64 `json:"completed"`
	Abandoned    float64 `json:"abandoned"`
	LockExpired  float64 `json:"lock_expired"`
	DeadLettered float64 `json:"dead_lettered"`
	Expired      float64 `json:"expired"`
}

type entityStatsView struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	statsView
	FragmentCount        uint32  `json:"fragment_count"`
	UnavailableFragments uint32  `json:"unavailable_fragment_count"`
	Skew                 float64 `json:"skew"`
	BacklogSkew          float64 `json:"backlog_skew"`
}

func rounded(figure float64) float64 { return math.Round(figure*1000) / 1000 }

func viewStats(s *api.Stats) statsView {
	r := s.GetRates()
	return statsView{viewCounts(s.GetCounts()), ratesView{
		rounded(r.GetSent()), rounded(r.GetDelivered()), rounded(r.GetCompleted()), rounded(r.GetAbandoned()),
		rounded(r.GetLockExpired()), rounded(r.GetDeadLettered()), rounded(r.GetExpired()),
	}, rounded(s.GetOldestAgeSeconds())}
}

func viewEntityStats(e *api.EntityStats) entityStatsView {
	return entityStatsView{e.Name, e.Kind.Noun(), viewStats(e.Stats), e.Fragments, e.UnavailableFragments, rounded(e.Skew), rounded(e.BacklogSkew)}
}

func (s statsView) backlog() uint64     { return s.Counts.Active + s.Counts.Locked }
func (s statsView) deadLetters() uint64 { return s.Counts.DeadLetter + s.Counts.TransferDeadLetter }

func (s statsView) oldest() string {
	if s.backlog() == 0 {
		return "-"
	}
	return formatAge(time.Duration(s.OldestAgeSeconds * float64(time.Second)))
}

// formatAge gives the two largest units.
func formatAge(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
	}
}

func formatRate(rate float64) string {
	if rate > 0 && rate < 9.95 {
		return fmt.Sprintf("%.1f", max(rate, 0.1))
	}
	return humanize.Comma(int64(math.Round(rate)))
}

func formatCount[N uint32 | uint64](n N) string { return humanize.Comma(int64(n)) }

func (e entityStatsView) formatSkew(skew float64) string {
	if skew == 0 || e.FragmentCount == 1 {
		return "-"
	}
	return fmt.Sprintf("%.1f", skew)
}

const barCells = 16

// bar draws a part of a whole. Any part but none is seen.
func bar(part, whole float64) string {
	if part <= 0 {
		return ""
	}
	eighths := max(int(math.Round(8*barCells*part/whole)), 1)
	return strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
}
