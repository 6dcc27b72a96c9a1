"""The nine patterns."""

from agent_patterns.patterns.lats_agent import LATSAgent
from agent_patterns.patterns.llm_compiler_agent import LLMCompilerAgent
from agent_patterns.patterns.plan_and_solve_agent import PlanAndSolveAgent
from agent_patterns.patterns.re_act_agent import ReActAgent
from agent_patterns.patterns.reflection_agent import ReflectionAgent
from agent_patterns.patterns.reflexion_agent import ReflexionAgent
from agent_patterns.patterns.rewoo_agent import REWOOAgent
from agent_patterns.patterns.self_discovery_agent import SelfDiscoveryAgent
from agent_patterns.patterns.storm_agent import STORMAgent

__all__ = [
    "LATSAgent",
    "LLMCompilerAgent",
    "PlanAndSolveAgent",
    "REWOOAgent",
    "ReActAgent",
    "ReflectionAgent",
    "ReflexionAgent",
    "STORMAgent",
    "SelfDiscoveryAgent",
]
