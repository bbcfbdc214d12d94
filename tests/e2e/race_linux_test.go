package e2e

import "testing"

// These keep several parts of busd busy at once. Those that are left out run one
// command after another, or have a like test here that does the same under load.
func init() {
	racedTests = []func(*testing.T){
		TestKillsUnderLoadLoseNothing,
		TestKillsUnderAWorkflowRepeatAndReorderNothing,
		TestKillsAtEachStageOfAResizeRepeatAndReorderNothing,
		TestSIGTERMDrains,
		TestBench,

		TestRevokingAKeyEndsWhatItHasOpen,
		TestAClientThatMissedItsRenewalCarriesOn,
		TestStrangersHoldLittleAndKeepNoOneOut,
		TestEachRightAgainstEachCall,
		TestOwnCertificateIsReloaded,
		TestANodeBeyondLoopback,
		TestAzurePortsBeyondLoopback,

		TestDisablingAStore,
		TestTopologyWaitsForTheCatalog,
		TestTheDashboardRulesAndDocsNameRealMetrics,
		TestTopIsLiveInATerminal,
		TestLocalCluster,

		TestClusterGrowsFromOneNodeToFiveAndShrinksAgain,
		TestClusterRidesOutKillsAndAPause,
		TestClusterRidesOutALeaderThatIsCutOff,
		TestClusterSharesItsKeysAndAuthority,
		TestLostReplicasAreRebuilt,
		TestNodeWithoutItsCatalogStandsAside,
		TestRollingRestartRedeliversNothing,
		TestStoreWithoutAMajorityFailsAloneAndIsRecovered,
		TestThinClientsRideOutAnElection,
		TestSDKFollowsTheLeader,
		TestSDKSpreadsKeylessSendsAndSplitsBatches,
	}
}
