from .lock_contract import LockWindow as LockWindow
from .probing import FlowReport as FlowReport
from .probing import Outcome as Outcome
from .probing import PageReport as PageReport
from .probing import probe_flow as probe_flow
from .probing import probe_page as probe_page
from .sandbox import Sandbox as Sandbox
